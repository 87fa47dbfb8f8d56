#include "server/db/scopes.h"

#include <string.h>

json_t *scopes_totals(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT scope, tool, COUNT(*) AS entries, CAST(SUM(size) AS BIGINT) AS bytes,"
                   " MAX(created_at) AS created_at FROM cache_entries WHERE namespace = $1 GROUP BY tool, scope",
                   TEXT(namespace));
}

json_t *scopes_entries(Db *db, const EntryFilter *filter, int64_t limit, GError **error)
{
    /* Keys sort by their bytes, so a prefix is a range of the index. It ends with Unicode's last character. */
    const char *first = strcmp(filter->after, filter->prefix) > 0 ? filter->after : filter->prefix;
    g_autofree char *last = g_strconcat(filter->prefix, "\U0010FFFF", NULL);
    return db_rows(db, error,
                   "SELECT * FROM cache_entries AS entry WHERE namespace = $1 AND tool = $2 AND scope = $3"
                   " AND key BETWEEN $4 AND $5 AND key <> $6"
                   " AND EXISTS (SELECT 1 FROM blobs WHERE digest = entry.digest AND namespace = $1 || '/cache')"
                   " ORDER BY key LIMIT $7",
                   TEXT(filter->namespace), TEXT(filter->tool), TEXT(filter->scope), TEXT(first), TEXT(last),
                   TEXT(filter->after), INT(limit));
}
