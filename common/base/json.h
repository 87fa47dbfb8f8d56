/* Conveniences over jansson. Getters borrow, and accept NULL or a value of the wrong type. */
#pragma once

#include "common/base/text.h"

#include <jansson.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(json_t, json_decref)

/* Run their body with `item`, or `key` and `value`, declared and set to each element in turn. */
#define json_each(item, array)                                                                                         \
    for (size_t item##_index = 0, item##_go = 1; item##_go && item##_index < json_array_size(array); item##_index++)   \
        for (json_t *item = (item##_go = 0, json_array_get(array, item##_index)); !item##_go; item##_go = 1)
#define json_each_member(key, object)                                                                                  \
    for (const char *key = json_object_iter_key(json_object_iter((json_t *)(object))); key;                            \
         key = json_object_iter_key(json_object_iter_next((json_t *)(object), json_object_key_to_iter(key))))

const char *json_text(const json_t *object, const char *key);
const char *json_text_or(const json_t *object, const char *key, const char *fallback);
int64_t json_int(const json_t *object, const char *key);
bool json_flag(const json_t *object, const char *key);
bool json_has_word(const json_t *array, const char *word);

/* File names and arguments are bytes, and JSON strings are Unicode. These carry each byte that is not valid UTF-8 as
 * the private-use character U+EF00 plus its value, so nothing is lost and ordinary names stay readable.
 * The caller owns the results. json_to_bytes() gives NULL for anything but a string. */
json_t *json_from_bytes(const char *bytes);
char *json_to_bytes(const json_t *string);
json_t *json_from_words(Words words);
GPtrArray *json_to_words(const json_t *array);

/* Parses an object or array that a program wrote. `what` names it in the error. */
json_t *json_parse(const void *text, size_t size, const char *what, GError **error);
json_t *json_parse_bytes(GBytes *text, const char *what, GError **error);

/* Parses an object that a person saved, with any editor. Errors name `what` and the line. */
json_t *json_parse_saved(GBytes *text, const char *what, GError **error);
json_t *json_load_saved(const char *path, GError **error);

/* Compact, with sorted keys: equal values give equal text. The caller owns it. */
char *json_canonical(const json_t *value);

/* Indented, in the order of insertion, with a final newline. The caller owns it. */
char *json_pretty(const json_t *value);
