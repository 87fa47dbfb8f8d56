/* Words and numbers as people type and read them. The caller owns returned strings. Any thread may call these. */
#pragma once

#include "common/base/error.h"

#include <stdint.h>

typedef const char *const *Words;
#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

/* Runs its body with `word` set to each string of a NULL-terminated list, which may itself be NULL. */
#define strv_each(word, list)                                                                                          \
    for (const char *const *word##_at = (Words)(list), *word; word##_at && (word = *word##_at); word##_at++)

/* The same with `item` pointing to each element of a GArray. */
#define array_each(Type, item, array)                                                                                  \
    for (unsigned item##_index = 0, item##_go = 1; item##_go && item##_index < (array)->len; item##_index++)           \
        for (Type *item = (item##_go = 0, &g_array_index(array, Type, item##_index)); !item##_go; item##_go = 1)

/* Runs its body with `item` set to each element of a GPtrArray, which may be NULL. */
#define list_each(Type, item, list)                                                                                    \
    for (unsigned item##_index = 0, item##_go = 1; item##_go && (list) && item##_index < (list)->len; item##_index++)  \
        for (Type *item = (item##_go = 0, (list)->pdata[item##_index]); !item##_go; item##_go = 1)

/* The same with `key` and `value`, for a GHashTable, which may be NULL. Both are void *. */
#define map_each(key, value, map)                                                                                      \
    for (GHashTableIter key##_iterator,                                                                                \
         *key##_go = (map) ? (g_hash_table_iter_init(&key##_iterator, map), &key##_iterator) : NULL;                   \
         key##_go; key##_go = NULL)                                                                                    \
        for (void *key, *value; g_hash_table_iter_next(key##_go, &key, &value);)

/* The one of `valid` that `word` is likely a slip for, or NULL. Borrows. */
const char *text_nearest(const char *word, Words valid);
/* "did you mean 'X'?" when one of `valid` is near `word`, and otherwise the list of them. */
char *text_suggest(const char *word, Words valid);
char *text_join(const char *separator, Words words);
/* The strings in `bytes` that end with a NUL, as a NULL-terminated list that points into them. `bytes` may be NULL. */
GPtrArray *text_split_at_nul(GBytes *bytes);

/* Appends a space, where needed, and `word` quoted for a POSIX shell. */
void text_append_word(GString *line, const char *word);
void text_append_words(GString *line, Words words);

/* "8G" as bytes, and "30d" as seconds. */
bool text_parse_size(const char *text, int64_t *bytes, GError **error);
bool text_parse_duration(const char *text, int64_t *seconds, GError **error);

/* Letters, digits and "._+@-", at most 64, starting with a letter, a digit or '_': safe as a file name or in a URL. */
bool text_check_name(const char *what, const char *name, GError **error);

/* Whether `prefix` is `version` or a leading run of its dot-separated parts. */
bool text_version_matches(const char *version, const char *prefix);

/* Microseconds since 1970 as RFC 3339, in UTC. */
char *text_time(int64_t microseconds);

/* `text` with control characters and invalid UTF-8 replaced, for one line of a terminal or a log. */
char *text_printable(const char *text);

/* A file's text as UTF-8, without a byte-order mark; NULL if it holds a NUL or broken UTF-16. Windows programs
 * write UTF-16, and declare it with that mark. Other bytes pass unchecked. */
char *text_decode(GBytes *file);

char *text_hex(const uint8_t *bytes, size_t size);
bool text_unhex(const char *hex, uint8_t *bytes, size_t size);
char *text_random_hex(size_t bytes);

/* Orders the elements of a GPtrArray of strings. */
int text_compare(const void *a, const void *b);
/* The same strings, borrowed, in that order and NULL-terminated. The caller owns the array. */
GPtrArray *text_sorted(Words words, size_t count);
GPtrArray *text_sorted_keys(GHashTable *table);

/* A NULL-terminated array that frees its strings. text_list_words() borrows it. */
GPtrArray *text_list_new(void);
GPtrArray *text_list_of(Words words);
Words text_list_words(const GPtrArray *list);
void text_list_extend(GPtrArray *list, Words words);
void text_list_add_once(GPtrArray *list, const char *word);
void text_list_add_printf(GPtrArray *list, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* `words` may be NULL. */
bool text_is_among(const char *word, Words words);
