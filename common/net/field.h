/* Structured HTTP fields (RFC 8941), as far as signatures and digests use them: dictionaries without decimals. */
#pragma once

#include "common/base/text.h"

#include <stdint.h>

typedef enum {
    FIELD_INTEGER,
    FIELD_STRING,
    FIELD_TOKEN,
    FIELD_BYTES,
    FIELD_BOOLEAN,
    FIELD_LIST,
} FieldType;

typedef struct {
    char *name; /* of a dictionary's member or a parameter */
    FieldType type;
    int64_t number;        /* an integer or a boolean */
    char *text;            /* a string, a token, or bytes in base64 */
    GPtrArray *items;      /* of a list */
    GPtrArray *parameters; /* never NULL */
} Field;

/* The members, as an array that owns them. `header` names the field in the error. */
GPtrArray *field_parse_dictionary(const char *header, const char *text, GError **error);

/* The last of `fields` with that name, if it has that type. */
const Field *field_find(const GPtrArray *fields, const char *name, FieldType type);

/* Appends the value and its parameters in their one canonical form. */
void field_serialize(const Field *field, GString *out);
