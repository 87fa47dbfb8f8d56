#include "common/compilers/source_text.h"

#include "common/base/path.h"
#include "common/compilers/file_kind.h"

#include <string.h>

bool source_text_is_c(const char *path)
{
    const char *extension = path_extension(path);
    return (file_is_header(path) && !g_str_equal(extension, ".inc")) ||
           (file_is_source(path) && !file_is_fortran(path) && !file_is_intermediate(path) &&
            !g_str_equal(extension, ".S"));
}

static bool is_word_byte(char c)
{
    return g_ascii_isalnum(c) || c == '_';
}

static const char *after(const char *at, const char *end, const char *closing)
{
    const char *found = memmem(at, (size_t)(end - at), closing, strlen(closing));
    return found ? found + strlen(closing) : end;
}

/* A literal and a comment of one line go on past a backslash. */
static const char *after_line_or(const char *at, const char *end, char closing)
{
    while (at < end && *at != '\n' && *at != closing)
        at += *at != '\\' || at + 1 == end ? 1 : at[1] == '\r' && at[2] == '\n' ? 3 : 2;
    return at + (at < end && *at != '\n');
}

static const char *after_literal(const char *start, const char *at, const char *end)
{
    const char *word = at;
    while (word > start && (is_word_byte(word[-1]) || (*at == '\'' && word[-1] == '\'' && g_ascii_isxdigit(*word) &&
                                                       word - 1 > start && g_ascii_isxdigit(word[-2]))))
        word--;
    g_autofree char *prefix = g_strndup(word, (size_t)(at - word));
    bool is_raw = *at == '"' && text_is_among(prefix, WORDS("R", "LR", "uR", "UR", "u8R"));
    const char *open = is_raw ? memchr(at, '(', MIN(18, (size_t)(end - at))) : NULL;
    g_autofree char *closing = open ? g_strdup_printf(")%.*s\"", (int)(open - at - 1), at + 1) : NULL;
    bool separates_digits = *at == '\'' && g_ascii_isdigit(*prefix) && is_word_byte(at[1]);
    return closing ? after(open, end, closing) : separates_digits ? at + 1 : after_line_or(at + 1, end, *at);
}

/* A comment's bytes become `filler`, and its line breaks `line_break`. Gives whether a compiler may warn of one. */
static bool blank_out(GString *text, char filler, char line_break)
{
    bool may_warn = false;
    const char *start = text->str, *end = start + text->len;
    for (const char *at = start; (at = strpbrk(at, "\"'/"));) {
        if (*at != '/' || (at[1] != '/' && at[1] != '*')) {
            at = *at == '/' ? at + 1 : after_literal(start, at, end);
            continue;
        }
        bool is_block = at[1] == '*';
        const char *stop = is_block ? after(at + 2, end, "*/") : after_line_or(at, end, '\n'), *inner = at + 2;
        size_t size = (size_t)(stop - inner);
        may_warn |= is_block ? stop == end || memmem(inner, size, "/*", 2) : memchr(inner, '\n', size) != NULL;
        for (; at < stop; at++)
            text->str[at - start] = (char)(*at == '\n' ? line_break : filler);
    }
    return may_warn;
}

GString *source_text_blank(const char *text, size_t size)
{
    GString *blanked = g_string_new_len(size ? text : "", (gssize)size);
    blank_out(blanked, ' ', '\n');
    return blanked;
}

/* What blank_out() does not follow, or a compiler may warn of: trigraphs, a line that is continued within a token or
 * past white space, odd line breaks and controls, marks of writing direction, and a header's name that looks like more.
 */
#define UNUSUAL                                                                                                        \
    "\\?\\?[=/'()!<>-]|[/*R]\\\\\\r?\\n|\\\\[ \\t]+\\r?\\n|\\r(?!\\n)|[\\x00-\\x08\\x0b\\x0e-\\x1f]|"                  \
    "\\xe2\\x80[\\x8e\\x8f\\xaa-\\xae]|\\xe2\\x81[\\xa6-\\xa9]|(?:include\\w*|import)[ \\t(]*<[^>\\n]*(?:/[/*]|[\"'])"

/* Each line as its code, with one mark where it starts with a comment, since warnings about indentation see that. NULL
 * for a text with anything unusual. */
static GString *outline(GBytes *bytes)
{
    g_autoptr(GString) text = g_string_new_len(g_bytes_get_data(bytes, NULL), (gssize)g_bytes_get_size(bytes));
    if (!g_utf8_validate_len(text->str, text->len, NULL) || g_regex_match_simple(UNUSUAL, text->str, G_REGEX_RAW, 0))
        return NULL;
    if (blank_out(text, '\1', '\2'))
        return NULL;
    while (text->len > 0 && strchr(" \t\r\n\1\2", text->str[text->len - 1]))
        g_string_truncate(text, text->len - 1);
    GString *code = g_string_new(NULL);
    for (const char *line = text->str; *line;) {
        size_t length = strcspn(line, "\n\2"), kept = length, indent = strspn(line, " \t");
        while (kept > indent + 1 && strchr(" \t\r\1", line[kept - 1]))
            kept--;
        g_string_append_c(g_string_append_len(code, line, (gssize)kept), line[length]);
        line += length + (line[length] != '\0');
    }
    return g_str_has_suffix(text->str, "\\") ? (g_string_free(code, true), NULL) : code;
}

static bool ends_line(GBytes *bytes)
{
    size_t size = g_bytes_get_size(bytes);
    return size == 0 || ((const char *)g_bytes_get_data(bytes, NULL))[size - 1] == '\n';
}

bool source_text_is_same_code(GBytes *then, GBytes *now)
{
    g_autoptr(GString) first = outline(then), second = first ? outline(now) : NULL;
    return second && g_string_equal(first, second) && (ends_line(now) || !ends_line(then));
}

static void *compile_embedding(void *data G_GNUC_UNUSED)
{
    return g_regex_new("incbin|\\.include\\s|#\\s*embed|__has_embed", G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
}

bool source_text_may_embed(const char *text, size_t size)
{
    static GOnce once = G_ONCE_INIT;
    return size > 0 && g_regex_match_full(g_once(&once, compile_embedding, NULL), text, (gssize)size, 0, 0, NULL, NULL);
}

GString *source_text_certain(const char *text, size_t size)
{
    GString *code = source_text_blank(text, size);
    size_t kept = 0;
    int depth = 0;
    bool in_directive = false, at_start = true;
    for (const char *at = code->str; *at; at++) {
        if (*at == '#' && at_start) {
            const char *word = at + 1 + strspn(at + 1, " \t");
            depth += g_str_has_prefix(word, "if") - g_str_has_prefix(word, "endif");
            in_directive = true;
        }
        if (*at == '\\' && (at[1] == '\n' || at[1] == '\r'))
            at += 1 + (at[1] == '\r' && at[2] == '\n');
        else if (*at == '\n')
            in_directive = !(at_start = true);
        else if (!g_ascii_isspace(*at) && !(at_start = false) && !in_directive && depth <= 0)
            code->str[kept++] = *at;
    }
    return g_string_truncate(code, kept);
}

bool source_text_has_word(const char *text, size_t size, const char *name)
{
    size_t length = strlen(name);
    const char *end = text + size;
    for (const char *at = text; size > 0 && (at = memmem(at, (size_t)(end - at), name, length)); at++)
        if ((at == text || !is_word_byte(at[-1])) && (at + length == end || !is_word_byte(at[length])))
            return true;
    return false;
}

bool source_text_is_binary(const char *text, size_t size)
{
    return size > 0 && memchr(text, '\0', MIN(size, 4096));
}
