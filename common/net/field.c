#include "common/net/field.h"

#include <string.h>

#define MAX_FIELD_LENGTH 8192
#define KEY_CHARACTERS G_CSET_a_2_z G_CSET_DIGITS "_-.*"
#define TOKEN_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "!#$%&'*+-.^_`|~:/"
#define BASE64_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+/="

static void field_free(void *data)
{
    Field *field = data;
    g_free(field->name);
    g_free(field->text);
    g_clear_pointer(&field->items, g_ptr_array_unref);
    g_ptr_array_unref(field->parameters);
    g_free(field);
}

/* A name with no value is the boolean true. */
static Field *add_field(GPtrArray *fields)
{
    Field *field = g_new(Field, 1);
    *field = (Field){.type = FIELD_BOOLEAN, .number = 1, .parameters = g_ptr_array_new_with_free_func(field_free)};
    g_ptr_array_add(fields, field);
    return field;
}

static bool take(const char **at, char c)
{
    if (**at != c)
        return false;
    ++*at;
    return true;
}

static char *take_span(const char **at, const char *characters)
{
    size_t length = strspn(*at, characters);
    *at += length;
    return g_strndup(*at - length, length);
}

static bool parse_name(const char **at, Field *field)
{
    field->name = take_span(at, KEY_CHARACTERS);
    return g_ascii_islower(*field->name) || *field->name == '*';
}

static bool parse_string(const char **at, Field *field)
{
    g_autoptr(GString) text = g_string_new(NULL);
    while (!take(at, '"')) {
        if (take(at, '\\') ? **at != '"' && **at != '\\' : !g_ascii_isprint(**at))
            return false;
        g_string_append_c(text, *(*at)++);
    }
    field->type = FIELD_STRING;
    field->text = g_strdup(text->str);
    return true;
}

static bool parse_bare_item(const char **at, Field *field)
{
    if (take(at, '"'))
        return parse_string(at, field);
    if (take(at, '?')) {
        field->number = take(at, '1');
        return field->number || take(at, '0');
    }
    if (take(at, ':')) {
        field->type = FIELD_BYTES;
        field->text = take_span(at, BASE64_CHARACTERS);
        return take(at, ':');
    }
    if (g_ascii_isalpha(**at) || **at == '*') {
        field->type = FIELD_TOKEN;
        field->text = take_span(at, TOKEN_CHARACTERS);
        return true;
    }
    const int64_t largest = 999999999999999;
    g_autofree char *digits = take_span(at, G_CSET_DIGITS "-");
    field->type = FIELD_INTEGER;
    return g_ascii_string_to_signed(digits, 10, -largest, largest, &field->number, NULL);
}

static bool parse_parameters(const char **at, Field *field)
{
    while (take(at, ';')) {
        *at += strspn(*at, " ");
        Field *parameter = add_field(field->parameters);
        if (!parse_name(at, parameter) || (take(at, '=') && !parse_bare_item(at, parameter)))
            return false;
    }
    return true;
}

static bool parse_list(const char **at, Field *field)
{
    field->type = FIELD_LIST;
    field->items = g_ptr_array_new_with_free_func(field_free);
    for (*at += strspn(*at, " "); !take(at, ')'); *at += strspn(*at, " ")) {
        Field *item = add_field(field->items);
        if (!parse_bare_item(at, item) || !parse_parameters(at, item) || (**at != ' ' && **at != ')'))
            return false;
    }
    return true;
}

static bool parse_members(const char **at, GPtrArray *members)
{
    do {
        *at += strspn(*at, " \t");
        Field *member = add_field(members);
        if (!parse_name(at, member))
            return false;
        if (take(at, '=') && !(take(at, '(') ? parse_list(at, member) : parse_bare_item(at, member)))
            return false;
        if (!parse_parameters(at, member))
            return false;
        *at += strspn(*at, " \t");
    } while (take(at, ','));
    return !**at;
}

GPtrArray *field_parse_dictionary(const char *header, const char *text, GError **error)
{
    g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(field_free);
    const char *at = text;
    if (strlen(text) > MAX_FIELD_LENGTH)
        fail(error, FARM_ERROR_UNAUTHENTICATED, "the %s header is longer than %d bytes", header, MAX_FIELD_LENGTH);
    else if (!parse_members(&at, members))
        fail(error, FARM_ERROR_UNAUTHENTICATED, "the %s header is malformed at byte %td", header, at - text);
    else
        return g_steal_pointer(&members);
    return NULL;
}

const Field *field_find(const GPtrArray *fields, const char *name, FieldType type)
{
    for (unsigned i = fields->len; i > 0; i--) {
        const Field *field = fields->pdata[i - 1];
        if (g_str_equal(field->name, name))
            return field->type == type ? field : NULL;
    }
    return NULL;
}

static void serialize_value(const Field *field, GString *out)
{
    switch (field->type) {
    case FIELD_INTEGER:
    case FIELD_BOOLEAN:
        g_string_append_printf(out, "%s%" G_GINT64_FORMAT, field->type == FIELD_BOOLEAN ? "?" : "", field->number);
        break;
    case FIELD_STRING:
        g_string_append_c(out, '"');
        for (const char *c = field->text; *c; c++) {
            if (*c == '"' || *c == '\\')
                g_string_append_c(out, '\\');
            g_string_append_c(out, *c);
        }
        g_string_append_c(out, '"');
        break;
    case FIELD_TOKEN:
        g_string_append(out, field->text);
        break;
    case FIELD_BYTES:
        g_string_append_printf(out, ":%s:", field->text);
        break;
    case FIELD_LIST:
        g_string_append_c(out, '(');
        for (unsigned i = 0; i < field->items->len; i++)
            field_serialize(field->items->pdata[i], g_string_append(out, i ? " " : ""));
        g_string_append_c(out, ')');
        break;
    }
}

void field_serialize(const Field *field, GString *out)
{
    serialize_value(field, out);
    list_each (const Field, parameter, field->parameters) {
        g_string_append(g_string_append_c(out, ';'), parameter->name);
        if (parameter->type != FIELD_BOOLEAN || !parameter->number)
            serialize_value(parameter, g_string_append_c(out, '='));
    }
}
