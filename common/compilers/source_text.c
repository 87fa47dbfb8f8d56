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
        at += *at == '\\' && at + 1 < end ? 2 : 1;
    return at + (at < end && *at != '\n');
}

static const char *after_literal(const char *start, const char *at, const char *end)
{
    const char *open = *at == '"' && at > start && at[-1] == 'R' ? memchr(at, '(', MIN(18, (size_t)(end - at))) : NULL;
    g_autofree char *closing = open ? g_strdup_printf(")%.*s\"", (int)(open - at - 1), at + 1) : NULL;
    bool separates_digits = *at == '\'' && at > start && g_ascii_isxdigit(at[-1]) && at + 2 < end && at[2] != '\'';
    return closing ? after(open, end, closing) : separates_digits ? at + 1 : after_line_or(at + 1, end, *at);
}

GString *source_text_blank(const char *text, size_t size)
{
    GString *blanked = g_string_new_len(size ? text : "", (gssize)size);
    const char *start = blanked->str, *end = start + size;
    for (const char *at = start; (at = strpbrk(at, "\"'/"));) {
        if (*at != '/' || (at[1] != '/' && at[1] != '*')) {
            at = *at == '/' ? at + 1 : after_literal(start, at, end);
            continue;
        }
        for (const char *stop = at[1] == '*' ? after(at + 2, end, "*/") : after_line_or(at, end, '\n'); at < stop; at++)
            blanked->str[at - start] = *at == '\n' ? '\n' : ' ';
    }
    return blanked;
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
