#include "server/db/rows.h"

#include <string.h>

void rows_set_text(json_t *row, const char *name, const char *data, size_t size)
{
    if (g_str_has_suffix(name, "_json"))
        json_object_setn_new(row, name, strlen(name) - strlen("_json"), json_parse(data, size, name, NULL));
    else
        json_object_set_new_nocheck(row, name, json_stringn_nocheck(size ? data : "", size));
}

json_t *rows_take_first(json_t *rows)
{
    json_t *first = json_array_size(rows) ? json_incref(json_array_get(rows, 0)) : rows ? json_null() : NULL;
    json_decref(rows);
    return first;
}

void *rows_decode_first(const Shape *shape, json_t *rows, GError **error)
{
    g_autoptr(json_t) row = rows_take_first(rows);
    return json_is_null(row) ? shape_new(shape) : shape_decode(shape, row, error);
}

GPtrArray *rows_decode(const Shape *shape, json_t *rows, GError **error)
{
    g_autoptr(json_t) taken = rows;
    return shape_decode_list(shape, taken, error);
}

bool rows_discard(json_t *rows)
{
    bool succeeded = rows;
    json_decref(rows);
    return succeeded;
}
