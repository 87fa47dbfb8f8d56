#include "server/db/scopes.h"

json_t *scopes_totals(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT scope, tool, COUNT(*) AS entries, CAST(SUM(size) AS BIGINT) AS bytes,"
                   " MAX(created_at) AS created_at FROM cache_entries WHERE namespace = $1 GROUP BY tool, scope",
                   TEXT(namespace));
}

json_t *scopes_entries(Db *db, const EntryFilter *filter, int64_t limit, GError **error)
{
    return db_rows(db, error,
                   "SELECT * FROM cache_entries AS entry WHERE namespace = $1 AND tool = $2 AND scope = $3"
                   " AND key > $4 AND SUBSTR(key, 1, LENGTH($5)) = $5"
                   " AND EXISTS (SELECT 1 FROM blobs WHERE digest = entry.digest AND namespace = $1 || '/cache')"
                   " ORDER BY key LIMIT $6",
                   TEXT(filter->namespace), TEXT(filter->tool), TEXT(filter->scope), TEXT(filter->after),
                   TEXT(filter->prefix), INT(limit));
}
