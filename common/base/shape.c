#include "common/base/shape.h"

#include <stdatomic.h>
#include <string.h>

#define DIGEST_DIGITS 64

/* Lies before each struct. */
typedef struct {
    const Shape *shape;
    atomic_int references;
    max_align_t value[];
} Head;

#define FIELD(Type, value, member) (*(Type *)((char *)(value) + (member)->offset))

static Head *head_of(void *value)
{
    return (Head *)((char *)value - offsetof(Head, value));
}

void *shape_new(const Shape *shape)
{
    Head *head = g_malloc0(sizeof *head + shape->size);
    head->shape = shape;
    head->references = 1;
    return head->value;
}

GPtrArray *shape_list_new(void)
{
    return g_ptr_array_new_with_free_func(shape_unref);
}

GHashTable *shape_map_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
}

void *shape_ref(void *value)
{
    if (value)
        head_of(value)->references++;
    return value;
}

void shape_unref(void *value)
{
    static const GDestroyNotify frees[] = {
        [AS_TEXT] = g_free,
        [AS_WORDS] = (GDestroyNotify)g_strfreev,
        [AS_MAP] = (GDestroyNotify)g_hash_table_unref,
        [AS_JSON] = (GDestroyNotify)json_decref,
        [AS_STRUCT] = shape_unref,
        [AS_LIST] = (GDestroyNotify)g_ptr_array_unref,
    };
    if (!value || --head_of(value)->references > 0)
        return;
    for (const Member *member = head_of(value)->shape->members; member->key; member++)
        if (frees[member->kind] && FIELD(void *, value, member))
            frees[member->kind](FIELD(void *, value, member));
    g_free(head_of(value));
}

static bool decode_words(const json_t *array, GStrv *words)
{
    *words = g_new0(char *, json_array_size(array) + 1);
    json_each (item, array)
        if (!((*words)[item_index] = json_to_bytes(item)))
            return false;
    return json_is_array(array);
}

static bool decode_map(const json_t *object, GHashTable **map)
{
    *map = shape_map_new();
    json_each_member (key, object) {
        g_autoptr(json_t) name = json_string(key);
        if (!json_text(object, key))
            return false;
        g_hash_table_insert(*map, json_to_bytes(name), json_to_bytes(json_object_get(object, key)));
    }
    return json_is_object(object);
}

static bool decode_member(const Member *member, json_t *given, void *value, GError **error)
{
    switch (member->kind) {
    case AS_TEXT:
        return (FIELD(char *, value, member) = json_to_bytes(given));
    case AS_NUMBER:
        FIELD(int64_t, value, member) = json_integer_value(given);
        return json_is_integer(given);
    case AS_FLAG:
        FIELD(bool, value, member) = json_is_true(given) || json_integer_value(given);
        return json_is_boolean(given) || json_is_integer(given);
    case AS_DIGEST:
        return json_string_length(given) == DIGEST_DIGITS &&
               strspn(json_string_value(given), "0123456789abcdef") == DIGEST_DIGITS &&
               g_strlcpy(&FIELD(char, value, member), json_string_value(given), DIGEST_DIGITS + 1);
    case AS_WORDS:
        return decode_words(given, &FIELD(GStrv, value, member));
    case AS_MAP:
        return decode_map(given, &FIELD(GHashTable *, value, member));
    case AS_JSON:
        return (FIELD(json_t *, value, member) = json_incref(given));
    case AS_STRUCT:
        return (FIELD(void *, value, member) = shape_decode(member->shape, given, error));
    default:
        return (FIELD(GPtrArray *, value, member) = shape_decode_list(member->shape, given, error));
    }
}

static bool decode_members(const Shape *shape, const json_t *object, void *value, GError **error)
{
    static const char *const wanted[] = {
        [AS_TEXT] = "text",
        [AS_NUMBER] = "a whole number",
        [AS_FLAG] = "true or false",
        [AS_DIGEST] = "a SHA-256 digest in lower-case hex",
        [AS_WORDS] = "a list of texts",
        [AS_MAP] = "an object of texts",
    };
    if (!json_is_object(object))
        return fail(error, FARM_ERROR_INVALID, "%s must be a JSON object", shape->what);
    for (const Member *member = shape->members; member->key; member++) {
        json_t *given = json_object_get(object, member->key);
        bool absent = !given || json_is_null(given);
        if (absent && member->required)
            return fail(error, FARM_ERROR_INVALID, "%s needs '%s'", shape->what, member->key);
        if (absent && member->kind == AS_LIST)
            FIELD(GPtrArray *, value, member) = shape_list_new();
        if (!absent && !decode_member(member, given, value, error))
            return member->kind < AS_JSON && fail(error, FARM_ERROR_INVALID, "'%s' of %s must be %s", member->key,
                                                  shape->what, wanted[member->kind]);
    }
    return true;
}

void *shape_decode(const Shape *shape, const json_t *object, GError **error)
{
    void *value = object ? shape_new(shape) : NULL;
    if (value && !decode_members(shape, object, value, error))
        g_clear_pointer(&value, shape_unref);
    return value;
}

GPtrArray *shape_decode_list(const Shape *shape, const json_t *array, GError **error)
{
    g_autoptr(GPtrArray) list = shape_list_new();
    json_each (item, array) {
        g_ptr_array_add(list, shape_decode(shape, item, error));
        if (!list->pdata[item_index])
            return NULL;
    }
    if (array && !json_is_array(array))
        fail(error, FARM_ERROR_INVALID, "%s must stand in a list", shape->what);
    return json_is_array(array) ? g_steal_pointer(&list) : NULL;
}

static json_t *encode_map(GHashTable *map)
{
    json_t *object = json_object();
    map_each (key, text, map) {
        g_autoptr(json_t) name = json_from_bytes(key);
        json_object_set_new(object, json_string_value(name), json_from_bytes(text));
    }
    return object;
}

static json_t *encode_list(const Shape *shape, const GPtrArray *list)
{
    json_t *array = json_array();
    list_each (const void, item, list)
        json_array_append_new(array, shape_encode(shape, item));
    return array;
}

static json_t *encode_member(const Member *member, const void *value)
{
    if (member->kind == AS_NUMBER)
        return FIELD(int64_t, value, member) || member->required ? json_integer(FIELD(int64_t, value, member)) : NULL;
    if (member->kind == AS_FLAG)
        return FIELD(bool, value, member) || member->required ? json_boolean(FIELD(bool, value, member)) : NULL;
    if (member->kind == AS_DIGEST)
        return FIELD(char, value, member) ? json_string(&FIELD(char, value, member)) : NULL;
    void *field = FIELD(void *, value, member);
    return !field                      ? NULL
           : member->kind == AS_TEXT   ? json_from_bytes(field)
           : member->kind == AS_WORDS  ? json_from_words(field)
           : member->kind == AS_MAP    ? encode_map(field)
           : member->kind == AS_JSON   ? json_incref(field)
           : member->kind == AS_STRUCT ? shape_encode(member->shape, field)
                                       : encode_list(member->shape, field);
}

json_t *shape_encode(const Shape *shape, const void *value)
{
    json_t *object = json_object();
    for (const Member *member = shape->members; member->key; member++)
        json_object_set_new(object, member->key, encode_member(member, value));
    return object;
}
