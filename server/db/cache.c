#include "server/db/cache.h"

#include "server/db/blobs.h"

#include <string.h>

#define CHUNKS_PER_TRANSACTION 500
/* An entry's row outlasts its evicted blob for a while. */
#define IS_STORED " AND EXISTS (SELECT 1 FROM blobs WHERE digest = entry.digest AND namespace = $1 || '/cache')"

bool cache_put(Db *db, const CacheUser *user, const NewEntry *entry, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO cache_entries (namespace, tool, scope, key, digest, size, key_name, created_at)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7, $8) ON CONFLICT (namespace, tool, scope, key)"
                  " DO UPDATE SET digest = $5, size = $6, key_name = $7, created_at = $8",
                  TEXT(user->namespace), TEXT(entry->tool), TEXT(user->scope), TEXT(entry->key),
                  TEXT(entry->digest.hex), INT(entry->size), TEXT(user->key_name), INT(g_get_real_time()));
}

json_t *cache_find(Db *db, const CacheUser *user, const char *tool, const char *key, GError **error)
{
    return db_rows(db, error,
                   "SELECT digest FROM cache_entries WHERE namespace = $1 AND tool = $2 AND scope IN ($3, 'main')"
                   " AND key = $4 ORDER BY scope = 'main'",
                   TEXT(user->namespace), TEXT(tool), TEXT(user->scope), TEXT(key));
}

static json_t *peek_in(Db *db, const CacheUser *user, const char *scope, const char *tool, const char *key)
{
    return db_peek(db,
                   "SELECT entry.digest, entry.size FROM cache_entries AS entry WHERE namespace = $1 AND tool = $2"
                   " AND scope = $3 AND key = $4" IS_STORED,
                   TEXT(user->namespace), TEXT(tool), TEXT(scope), TEXT(key));
}

json_t *cache_peek(Db *db, const CacheUser *user, const char *tool, const char *key)
{
    g_autoptr(json_t) own = rows_take_first(peek_in(db, user, user->scope, tool, key));
    return json_is_null(own) && !g_str_equal(user->scope, MAIN_SCOPE)
               ? rows_take_first(peek_in(db, user, MAIN_SCOPE, tool, key))
               : g_steal_pointer(&own);
}

json_t *cache_delete(Db *db, const CacheUser *user, const char *tool, const char *key, GError **error)
{
    return db_row(db, error,
                  "DELETE FROM cache_entries WHERE namespace = $1 AND tool = $2 AND scope = $3 AND key = $4"
                  " RETURNING *",
                  TEXT(user->namespace), TEXT(tool), TEXT(user->scope), TEXT(key));
}

json_t *cache_archives(Db *db, const CacheUser *user, const char *prefix, bool exact, int64_t most, GError **error)
{
    return db_rows(db, error,
                   "SELECT * FROM cache_entries AS entry WHERE namespace = $1 AND tool = 'archive'"
                   " AND scope IN (COALESCE($2, scope), 'main') AND SUBSTR(key, 1, LENGTH($3)) = $3"
                   " AND ($4 = 0 OR key = $3)" IS_STORED
                   " ORDER BY scope <> COALESCE($2, scope), created_at DESC LIMIT $5",
                   TEXT(user->namespace), TEXT(user->scope), TEXT(prefix), INT(exact), INT(most));
}

json_t *cache_archive_of(Db *db, const CacheUser *user, const Digest *index, GError **error)
{
    return db_row(db, error,
                  "SELECT key FROM cache_entries WHERE tool = 'archive' AND digest = $1 AND namespace = $2"
                  " AND scope IN ($3, 'main') LIMIT 1",
                  TEXT(index->hex), TEXT(user->namespace), TEXT(user->scope));
}

bool cache_hold_chunks(Db *db, const CacheUser *user, const GPtrArray *digests, const char *index, int64_t used_at,
                       GError **error)
{
    g_autofree char *holder = g_strconcat(user->namespace, "/cache", NULL);
    for (unsigned i = 0; i < digests->len;) {
        g_autoptr(Transaction) transaction = db_begin(db, error);
        if (!transaction)
            return false;
        for (unsigned end = MIN(digests->len, i + CHUNKS_PER_TRANSACTION); i < end; i++)
            if (!db_run(
                    db, error,
                    "INSERT INTO cache_chunks (namespace, scope, digest, listing) VALUES ($1, $2, $3, $4) ON"
                    " CONFLICT (namespace, scope, digest) DO UPDATE SET listing = COALESCE($4, cache_chunks.listing)",
                    TEXT(user->namespace), TEXT(user->scope), TEXT(digests->pdata[i]), TEXT(index)) ||
                (used_at && !blobs_touch(db, holder, digests->pdata[i], used_at, error)))
                return false;
        if (!db_commit(transaction, error))
            return false;
    }
    return true;
}

json_t *cache_find_chunks(Db *db, const CacheUser *user, Words digests, size_t count, GError **error)
{
    return db_find_each(db,
                        "SELECT digest FROM cache_chunks AS chunk WHERE namespace = $33 AND scope IN ($34, 'main')"
                        " AND digest IN " DB_EACH
                        " AND (scope = $34 OR EXISTS (SELECT 1 FROM cache_entries WHERE tool = 'archive'"
                        " AND digest = chunk.listing AND namespace = $33 AND scope = 'main'))",
                        digests, count, DB_VALUES(TEXT(user->namespace), TEXT(user->scope)), error);
}

bool cache_release_chunks(Db *db, const CacheUser *user, const char *index, GError **error)
{
    return db_run(db, error, "DELETE FROM cache_chunks WHERE namespace = $1 AND scope = $2 AND listing = $3",
                  TEXT(user->namespace), TEXT(user->scope), TEXT(index));
}

json_t *scopes_totals(Db *db, const char *namespace, GError **error)
{
    return db_rows(db, error,
                   "SELECT scope, tool, COUNT(*) AS entries, CAST(SUM(size) AS BIGINT) AS bytes,"
                   " MAX(created_at) AS created_at FROM cache_entries AS entry WHERE namespace = $1" IS_STORED
                   " GROUP BY tool, scope",
                   TEXT(namespace));
}

json_t *scopes_entries(Db *db, const EntryFilter *filter, int64_t limit, GError **error)
{
    /* Keys sort by their bytes, so a prefix is a range of the index. It ends with Unicode's last character. */
    const char *first = strcmp(filter->after, filter->prefix) > 0 ? filter->after : filter->prefix;
    g_autofree char *last = g_strconcat(filter->prefix, "\U0010FFFF", NULL);
    return db_rows(db, error,
                   "SELECT * FROM cache_entries AS entry WHERE namespace = $1 AND tool = $2 AND scope = $3"
                   " AND key BETWEEN $4 AND $5 AND key <> $6" IS_STORED " ORDER BY key LIMIT $7",
                   TEXT(filter->namespace), TEXT(filter->tool), TEXT(filter->scope), TEXT(first), TEXT(last),
                   TEXT(filter->after), INT(limit));
}

json_t *scopes_search(Db *db, const EntrySearch *search, int64_t limit, GError **error)
{
    return db_rows(db, error,
                   "SELECT * FROM cache_entries AS entry WHERE namespace = $1 AND tool = COALESCE($2, tool)"
                   " AND scope = COALESCE($3, scope) AND scope IN (COALESCE($4, scope), 'main')"
                   " AND REPLACE(LOWER(key), LOWER($5), '') <> LOWER(key)" IS_STORED
                   " ORDER BY tool, scope, key LIMIT $6",
                   TEXT(search->namespace), TEXT(search->tool), TEXT(search->scope), TEXT(search->own_scope),
                   TEXT(search->text), INT(limit));
}
