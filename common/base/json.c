#include "common/base/json.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <string.h>

#define BYTE_BASE 0xef00U

const char *json_text(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

const char *json_text_or(const json_t *object, const char *key, const char *fallback)
{
    const char *text = json_text(object, key);
    return text ? text : fallback;
}

int64_t json_int(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

bool json_flag(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

bool json_has_word(const json_t *array, const char *word)
{
    json_each (item, array)
        if (g_strcmp0(json_string_value(item), word) == 0)
            return true;
    return false;
}

static bool stands_for_byte(gunichar c)
{
    return c >= BYTE_BASE + 0x80 && c <= BYTE_BASE + 0xff;
}

json_t *json_from_bytes(const char *bytes)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (const char *at = bytes; *at;) {
        gunichar c = (uint8_t)*at < 0x80 ? (gunichar)*at : g_utf8_get_char_validated(at, -1);
        if (c > 0x10ffff || stands_for_byte(c)) {
            g_string_append_unichar(text, BYTE_BASE + (uint8_t)*at++);
        } else {
            g_string_append_unichar(text, c);
            at = g_utf8_next_char(at);
        }
    }
    return json_stringn_nocheck(text->str, text->len);
}

char *json_to_bytes(const json_t *string)
{
    const char *text = json_string_value(string);
    if (!text || !strchr(text, 0xee))
        return g_strdup(text);
    GString *bytes = g_string_new(NULL);
    for (const char *at = text; *at; at = g_utf8_next_char(at)) {
        gunichar c = g_utf8_get_char(at);
        if (stands_for_byte(c))
            g_string_append_c(bytes, (char)(c - BYTE_BASE));
        else
            g_string_append_unichar(bytes, c);
    }
    return g_string_free(bytes, false);
}

json_t *json_from_words(Words words)
{
    json_t *array = json_array();
    strv_each (word, words)
        json_array_append_new(array, json_from_bytes(word));
    return array;
}

GPtrArray *json_to_words(const json_t *array)
{
    GPtrArray *words = text_list_new();
    json_each (item, array)
        if (json_is_string(item))
            g_ptr_array_add(words, json_to_bytes(item));
    return words;
}

json_t *json_parse(const void *text, size_t size, const char *what, GError **error)
{
    json_error_t cause;
    json_t *value = json_loadb(size ? text : "", size, JSON_REJECT_DUPLICATES, &cause);
    if (!value)
        fail(error, FARM_ERROR_INVALID, "%s:%d:%d: not valid JSON: %s", what, cause.line, cause.column, cause.text);
    return value;
}

json_t *json_parse_bytes(GBytes *text, const char *what, GError **error)
{
    return json_parse(g_bytes_get_data(text, NULL), g_bytes_get_size(text), what, error);
}

json_t *json_parse_saved(GBytes *text, const char *what, GError **error)
{
    g_autofree char *utf8 = text_decode(text);
    if (!utf8 || !g_utf8_validate(utf8, -1, NULL))
        return fail_null(error, FARM_ERROR_INVALID, "%s: not Unicode text; save it as UTF-8", what);
    g_autoptr(json_t) value = json_parse(utf8, strlen(utf8), what, error);
    if (value && !json_is_object(value))
        return fail_null(error, FARM_ERROR_INVALID, "%s:1: must be a JSON object, in { and }", what);
    return g_steal_pointer(&value);
}

json_t *json_load_saved(const char *path, GError **error)
{
    g_autoptr(GBytes) text = fs_read_file(AT_FDCWD, path, MAX_MANIFEST_SIZE, error);
    return text ? json_parse_saved(text, path, error) : NULL;
}

char *json_canonical(const json_t *value)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_SORT_KEYS | JSON_ENCODE_ANY);
    return text ? text : g_strdup("");
}

char *json_pretty(const json_t *value)
{
    g_autofree char *text = json_dumps(value, JSON_INDENT(2) | JSON_ENCODE_ANY);
    return g_strconcat(text ? text : "", "\n", NULL);
}
