/* What goes into a statement, and what comes out of it. Any thread may call these.
 *
 * A row is a JSON object. A column that is NULL is left out, and one named X_json is parsed and given as X.
 */
#pragma once

#include "common/base/shape.h"

typedef struct {
    enum {
        DB_END,
        DB_INT,
        DB_TEXT,
        DB_BLOB,
        DB_JSON
    } type;
    const void *data; /* NULL text or JSON is SQL's NULL */
    int64_t number;
} DbValue;

#define INT(value) ((DbValue){DB_INT, NULL, (int64_t)(value)})
#define TEXT(value) ((DbValue){DB_TEXT, (const char *){value}, 0})
#define BLOB(value, size) ((DbValue){DB_BLOB, value, (int64_t)(size)})
#define JSON(value) ((DbValue){DB_JSON, (const json_t *){value}, 0})
#define DB_VALUES(...) ((const DbValue[]){__VA_ARGS__ __VA_OPT__(, ){DB_END, NULL, 0}})

/* Adds a column of text or bytes. */
void rows_set_text(json_t *row, const char *name, const char *data, size_t size);

/* These take over `rows`, and pass on the failure that NULL stands for. */
json_t *rows_take_first(json_t *rows);
void *rows_decode_first(const Shape *shape, json_t *rows, GError **error);
GPtrArray *rows_decode(const Shape *shape, json_t *rows, GError **error);
bool rows_discard(json_t *rows);

/* Ends a SELECT whose rows the transaction keeps to itself. It leaves out those that another has claimed. */
#define DB_CLAIM " -- claim"
