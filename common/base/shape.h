/* Turns JSON into structs and back, by a table. JSON is for the wire and for storage: decode it once, where it arrives.
 *
 * A decoded struct owns all that its fields point to. Keys that the table lacks are ignored, so that a newer peer may
 * add some. Any thread may call these, and the caller owns what is returned.
 */
#pragma once

#include "common/base/json.h"

#include <stddef.h>

/* Each kind with its C type. An absent or null member leaves the field zero, and a zero field is not written. */
typedef enum {
    AS_TEXT,   /* char *, any bytes */
    AS_NUMBER, /* int64_t */
    AS_FLAG,   /* bool; a database gives it as a number */
    AS_DIGEST, /* Digest, which is its hex digits */
    AS_WORDS,  /* GStrv */
    AS_MAP,    /* GHashTable * from text to text */
    AS_JSON,   /* json_t *, for what is only passed on */
    AS_STRUCT, /* a pointer to one of `shape` */
    AS_LIST,   /* GPtrArray * of `shape`; decoded as empty where it is absent */
} MemberKind;

typedef struct Shape Shape;

typedef struct {
    const char *key;
    size_t offset;
    MemberKind kind;
    bool required; /* it must be there, and is always written */
    const Shape *shape;
} Member;

struct Shape {
    const char *what; /* for messages: "a unit's command" */
    size_t size;
    const Member *members; /* ends with an empty row */
};

/* A row for the field whose name is its key. The rest is the kind, and perhaps `required` and `shape`. */
/* clang-format off */
#define MEMBER(Type, field, ...) {#field, offsetof(Type, field), __VA_ARGS__}
#define SHAPE(Type, what, ...) {what, sizeof(Type), (const Member[]){__VA_ARGS__, {0}}}
/* clang-format on */
#define REQUIRED true

/* A MEMBER() for each of up to 16 fields of one kind. The preprocessor repeats only where it is made to scan again. */
#define MEMBERS(Type, kind, ...) MEMBERS_SCAN(MEMBERS_SCAN(MEMBERS_SCAN(MEMBERS_FROM(Type, kind, __VA_ARGS__))))
#define MEMBERS_FROM(Type, kind, first, ...)                                                                           \
    MEMBER(Type, first, kind) __VA_OPT__(, MEMBERS_NEXT MEMBERS_LATER(Type, kind, __VA_ARGS__))
#define MEMBERS_NEXT() MEMBERS_FROM
#define MEMBERS_LATER ()
#define MEMBERS_SCAN(...) MEMBERS_ONCE(MEMBERS_ONCE(MEMBERS_ONCE(MEMBERS_ONCE(__VA_ARGS__))))
#define MEMBERS_ONCE(...) __VA_ARGS__

/* Fails with FARM_ERROR_INVALID, and names the key, where a member is missing or of another type. For a NULL `object`
 * it gives NULL and leaves `error` alone, so that it can follow a call that failed. */
void *shape_decode(const Shape *shape, const json_t *object, GError **error);
/* For a JSON array. The result frees its structs. */
GPtrArray *shape_decode_list(const Shape *shape, const json_t *array, GError **error);
json_t *shape_encode(const Shape *shape, const void *value);

/* A struct with all fields zero, and a list for such structs. Whatever is put into their fields is freed with them. */
void *shape_new(const Shape *shape);
GPtrArray *shape_list_new(void);
GHashTable *shape_map_new(void);

/* For what shape_decode() and shape_new() gave. These accept NULL. */
void *shape_ref(void *value);
void shape_unref(void *value);
