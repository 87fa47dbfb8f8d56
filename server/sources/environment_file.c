#include "server/sources/environment_file.h"

#include "common/project/pin.h"

#include <string.h>

typedef struct {
    GPtrArray *specs, *channels;
    GPtrArray *list; /* the one that the current key fills, or NULL */
    GString *flow;   /* a list in brackets, until its end */
    bool has_key;
} Reader;

/* The first of `wanted` outside quotes and a spec's brackets, or the end. */
static char *find_bare(char *text, char wanted)
{
    char closing = 0;
    for (; *text && (closing || *text != wanted); text++)
        if (closing)
            closing = (char)(*text == closing ? 0 : closing);
        else if (strchr("\"'", *text) || (*text == '[' && wanted == ','))
            closing = (char)(*text == '[' ? ']' : *text);
    return text;
}

static bool add_item(const Reader *reader, char *item, GError **error)
{
    size_t length = strlen(g_strstrip(item));
    if (!reader->list)
        return true;
    if (g_regex_match_simple("^\\{? *[\"']?pip[\"']? *:(?!:)", item, G_REGEX_RAW, 0))
        return fail(error, FARM_ERROR_INVALID,
                    "the farm installs nothing with pip; name conda packages in place of the 'pip:' section");
    if (length >= 2 && strchr("\"'", *item) && item[length - 1] == *item) {
        item[length - 1] = 0;
        item++;
    }
    bool is_channel = reader->list == reader->channels;
    if (is_channel && *item && !g_regex_match_simple("^" CHANNEL_PATTERN "\\z", item, G_REGEX_RAW, 0))
        return fail(error, FARM_ERROR_INVALID,
                    "a channel must be a name; accelfarmd takes its address with --allow-channel NAME,mirror=URL");
    if (*item && !(is_channel && g_str_equal(item, "nodefaults")))
        text_list_add_once(reader->list, item);
    return reader->list->len <= MAX_PACKAGES ||
           fail(error, FARM_ERROR_INVALID, "an environment may have %d packages", MAX_PACKAGES);
}

static bool continue_flow(Reader *reader, const char *text, GError **error)
{
    g_string_append(g_string_append_c(reader->flow, ' '), text);
    if (!g_str_has_suffix(text, "]") ||
        (strchr(text, '[') && strrchr(text, '[') > text && !g_str_has_suffix(text, "]]")))
        return true;
    g_autofree char *items = g_strndup(reader->flow->str + strlen(" ["), reader->flow->len - strlen(" []"));
    g_string_truncate(reader->flow, 0);
    for (char *item = items, *next; item; item = next) {
        char *end = find_bare(item, ',');
        next = *end ? end + 1 : NULL;
        *end = 0;
        if (!add_item(reader, item, error))
            return false;
    }
    return true;
}

static bool begin_key(Reader *reader, char *line, GError **error)
{
    char *value = strchr(line, ':');
    if (!value)
        return fail(error, FARM_ERROR_INVALID,
                    "expected a key such as 'dependencies:', or an item that starts with '- '");
    *value++ = 0;
    Words known = WORDS("dependencies", "channels", "name", "prefix", "description", "platforms", "category");
    if (g_str_equal(g_strchomp(line), "variables"))
        return fail(error, FARM_ERROR_INVALID, "put 'variables' in the manifest, as 'env'");
    if (!text_is_among(line, known)) {
        g_autofree char *hint = text_suggest(line, known), *shown = text_printable(line);
        return fail(error, FARM_ERROR_INVALID, "unknown key '%.100s'; %s", shown, hint);
    }
    reader->has_key = true;
    reader->list = g_str_equal(line, "dependencies") ? reader->specs
                   : g_str_equal(line, "channels")   ? reader->channels
                                                     : NULL;
    if (!reader->list || !*g_strchug(value))
        return true;
    return *value == '[' ? continue_flow(reader, value, error)
                         : fail(error, FARM_ERROR_INVALID, "'%s' must be a list", line);
}

static bool read_line(Reader *reader, char *line, GError **error)
{
    *find_bare(line, '#') = 0;
    bool is_indented = g_ascii_isspace(*line);
    if (!*g_strstrip(line) || text_is_among(line, WORDS("---", "...")) || *line == '%')
        return true;
    if (reader->flow->len || (reader->list && *line == '['))
        return continue_flow(reader, line, error);
    if (!reader->has_key || (!is_indented && *line != '-'))
        return begin_key(reader, line, error);
    if (reader->list && (*line != '-' || (line[1] && !g_ascii_isspace(line[1]))))
        return fail(error, FARM_ERROR_INVALID, "an item must start with '- '");
    return !reader->list || add_item(reader, line + 1, error);
}

bool environment_file_read(GBytes *text, const char *name, GPtrArray *specs, GPtrArray *channels, GError **error)
{
    g_autofree char *decoded = text_decode(text);
    if (!decoded)
        return fail(error, FARM_ERROR_INVALID, "%s is not text; save it as UTF-8", name);
    g_auto(GStrv) lines = g_strsplit(decoded, strchr(decoded, '\n') ? "\n" : "\r", -1);
    g_autoptr(GString) flow = g_string_new(NULL);
    Reader reader = {specs, channels, .flow = flow};
    for (int i = 0; lines[i]; i++) {
        if (!read_line(&reader, lines[i], error)) {
            g_prefix_error(error, "%s, line %d: ", name, i + 1);
            return false;
        }
    }
    if (flow->len)
        return fail(error, FARM_ERROR_INVALID, "%s: a list that starts with '[' has no end", name);
    return specs->len > 0 || fail(error, FARM_ERROR_INVALID, "%s has no 'dependencies'", name);
}
