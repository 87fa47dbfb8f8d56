#include "workers/targets/embed.h"

#include "common/base/path.h"

#include <string.h>

/* The longest string that Microsoft's compiler takes. */
#define MAX_TEXT 65535
#define WORD_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_"

char *embed_symbol(const char *path)
{
    g_autofree char *stem = path_strip_extension(path);
    g_autofree char *rooted = g_strconcat("/src/", stem, NULL);
    const char *name = g_strrstr(rooted, "/src/") + strlen("/src/");
    if (g_str_has_prefix(name, "gpu/intel/") && strchr(name + strlen("gpu/intel/"), '/'))
        name += strlen("gpu/intel/");
    const char *kind = g_str_equal(path_extension(path), ".cl") ? "_kernel" : "_header";
    return g_strcanon(g_strconcat(g_ascii_isdigit(*name) ? "_" : "", name, kind, NULL), WORD_CHARACTERS, '_');
}

/* Of the string or character at `at`. A quote that its line does not close, as in "#error don't", stands alone. */
static size_t literal_length(const char *at)
{
    for (size_t n = 1; at[n] && at[n] != '\n'; n += at[n] == '\\' && at[n + 1] ? 2 : 1)
        if (at[n] == *at)
            return n + 1;
    return 1;
}

/* How much to drop for the "//" at `at`. Nothing where no line break follows, or where a block comment ends in it. */
static size_t comment_length(const char *at, bool in_block)
{
    const char *end = strchr(at, '\n');
    while (end && !in_block && end[-1] == '\\')
        end = strchr(end + 1, '\n');
    return end && !(in_block && g_strstr_len(at, end - at, "*/")) ? (size_t)(end - at) : 0;
}

/* Whether dropping the space between them would make one token of two, or give a macro parameters. */
static bool would_fuse(char before, char after)
{
    const char *operators = "+-*/%&|^<>=!#:.";
    if (!before || !after)
        return false;
    if (strchr(WORD_CHARACTERS, before))
        return after == '(' || strchr(WORD_CHARACTERS, after);
    return strchr(operators, before) && strchr(operators, after);
}

static bool is_needless(const GString *out, const char *at)
{
    const char *end = out->str + out->len;
    if (out->len == 0 || (*at != ' ' && *at != '\n'))
        return false;
    if (end[-1] != '\n')
        return *at == ' ' && end[-1] == ' ';
    /* After a backslash the line goes on: an empty line ends a macro, and a space parts two tokens. */
    bool continued = out->len > 2 && end[-2] == '\\';
    return !continued || (*at == ' ' && !would_fuse(end[-3], at[strspn(at, " ")]));
}

static GString *minified(const char *text)
{
    GString *out = g_string_new(NULL);
    bool in_block = false;
    for (const char *at = text; *at;) {
        size_t length = g_str_has_prefix(at, "//") ? comment_length(at, in_block) : 0;
        if (length > 0 || is_needless(out, at)) {
            at += MAX(length, 1);
            continue;
        }
        bool is_delimiter = g_str_has_prefix(at, in_block ? "*/" : "/*");
        length = is_delimiter ? 2 : !in_block && (*at == '"' || *at == '\'') ? literal_length(at) : 1;
        in_block ^= is_delimiter;
        g_string_append_len(out, at, (gssize)length);
        at += length;
    }
    return out;
}

static char *wrap(const char *path, GString *text, const char *namespace)
{
    g_string_replace(text, ")==\"", ")=)==\" R\"==(=\"", 0);
    g_string_replace(text, "\r", ")==\"\"\\r\" R\"==(", 0);
    g_string_replace(text, "\n", ")==\"\"\\n\"\nR\"==(", 0);
    g_auto(GStrv) names = g_strsplit(namespace, "::", -1);
    g_autofree char *symbol = embed_symbol(path);
    GString *file = g_string_new(NULL);
    strv_each (name, names)
        g_string_append_printf(file, "namespace %s {\n", name);
    g_string_append_printf(file, "const char *%s = R\"==(%s)==\";", symbol, text->str);
    strv_each (name, names)
        g_string_append(file, "\n}");
    return g_string_free(file, false);
}

char *embed_source(const char *path, GBytes *contents, bool minify, const char *namespace, GError **error)
{
    g_autoptr(GString) given = g_string_new_len(g_bytes_get_data(contents, NULL), (gssize)g_bytes_get_size(contents));
    if (strlen(given->str) != given->len)
        return fail_null(error, FARM_ERROR_INVALID,
                         "'%s' holds a zero byte, so it cannot be embedded; save it as UTF-8", path);
    g_string_replace(given, "\r\n", "\n", 0);
    g_autoptr(GString) text = minify || given->len > MAX_TEXT ? minified(given->str) : g_steal_pointer(&given);
    if (text->len <= MAX_TEXT)
        return wrap(path, text, namespace);
    return fail_null(error, FARM_ERROR_INVALID,
                     "'%s' has %zu bytes once minified, and only %d can be embedded; split it", path, text->len,
                     MAX_TEXT);
}
