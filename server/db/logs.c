#include "server/db/logs.h"

/* A reader gets whole pieces, however little it wants. */
#define PIECE_SIZE 65536U

bool logs_append(Db *db, const char *action, const void *data, size_t size, GError **error)
{
    if (size == 0)
        return true;
    db_notify(db, action);
    g_autoptr(json_t) grown =
        db_row(db, error, "UPDATE actions SET log_size = log_size + $1 WHERE id = $2 RETURNING log_size", INT(size),
               TEXT(action));
    int64_t start = json_int(grown, "log_size") - (int64_t)size;
    for (size_t at = 0, length; grown && at < size; at += length) {
        length = MIN(size - at, PIECE_SIZE);
        if (!db_run(db, error, "INSERT INTO logs (action_id, finish, data) VALUES ($1, $2, $3)", TEXT(action),
                    INT(start + (int64_t)(at + length)), BLOB((const char *)data + at, length)))
            return false;
    }
    return grown;
}

GBytes *logs_read(Db *db, const char *action, int64_t offset, int64_t enough, GError **error)
{
    g_autoptr(GString) log = g_string_new(NULL);
    for (int64_t at = offset; at - offset < enough;) {
        g_autoptr(json_t) pieces = db_rows(
            db, error, "SELECT finish, data FROM logs WHERE action_id = $1 AND finish > $2 ORDER BY finish LIMIT 8",
            TEXT(action), INT(at));
        if (!pieces)
            return NULL;
        if (json_array_size(pieces) == 0)
            break;
        json_each (piece, pieces) {
            const json_t *data = json_object_get(piece, "data");
            size_t size = json_string_length(data), wanted = MIN(size, (size_t)(json_int(piece, "finish") - at));
            g_string_append_len(log, json_string_value(data) + size - wanted, (gssize)wanted);
            at = json_int(piece, "finish");
        }
    }
    return g_string_free_to_bytes(g_steal_pointer(&log));
}
