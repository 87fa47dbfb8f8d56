#include "server/db/tallies.h"

bool tallies_add(Db *db, const char *namespace, const char *name, int64_t amount, int64_t second, GError **error)
{
    return db_run(db, error,
                  "INSERT INTO tallies (namespace, name, amount, step, start) VALUES"
                  " ($1, $2, $3, 60, $4 / 60 * 60), ($1, $2, $3, 1800, $4 / 1800 * 1800),"
                  " ($1, $2, $3, 10800, $4 / 10800 * 10800), ($1, $2, $3, 86400, $4 / 86400 * 86400)"
                  " ON CONFLICT (namespace, step, start, name) DO UPDATE SET amount = tallies.amount + $3",
                  TEXT(namespace), TEXT(name), INT(amount), INT(second));
}

json_t *tallies_read(Db *db, const char *namespace, int64_t step, int64_t since, GError **error)
{
    return db_rows(db, error,
                   "SELECT start, name, amount FROM tallies WHERE namespace = $1 AND step = $2 AND start >= $3",
                   TEXT(namespace), INT(step), INT(since));
}

bool tallies_forget(Db *db, int64_t second, int64_t count, GError **error)
{
    return db_run(db, error, "DELETE FROM tallies WHERE start < $1 - step * $2", INT(second), INT(count));
}
