#include "client/build/log_text.h"

#include "common/project/layout.h"

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define ESCAPE '\033'

/* The length of the control sequence at the start of `text`. */
static size_t sequence_length(const char *text, size_t size)
{
    size_t at = 2;
    if (size > 1 && text[1] == '[') {
        while (at < size && text[at] >= ' ' && text[at] < '@')
            at++;
        return MIN(at + 1, size);
    }
    if (size > 1 && text[1] == ']') {
        while (at < size && text[at] != '\a' && text[at] != ESCAPE)
            at++;
        return MIN(at + (at < size && text[at] == ESCAPE ? 2 : 1), size);
    }
    return MIN(at, size);
}

static GString *drop_controls(const char *line, size_t size, bool colour)
{
    GString *text = g_string_sized_new(size);
    for (size_t at = 0, length; at < size; at += length) {
        /* Some terminals also obey U+0080 to U+009F. */
        bool high_control = (uint8_t)line[at] == 0xc2 && at + 1 < size && ((uint8_t)line[at + 1] & 0xe0) == 0x80;
        length = line[at] == ESCAPE ? sequence_length(line + at, size - at) : high_control ? 2 : 1;
        bool is_colour = line[at] == ESCAPE && length > 2 && line[at + 1] == '[' && line[at + length - 1] == 'm' &&
                         line[at + 2] != '>';
        if (is_colour ? colour : !high_control && (line[at] == '\t' || !g_ascii_iscntrl(line[at])))
            g_string_append_len(text, line + at, (gssize)length);
    }
    return text;
}

/* make and meson name sources from where the compiler runs: the tree itself, or the build folder beside it. */
static void place_relative_path(GString *text, const char *prefix)
{
    size_t start = 0;
    while (text->str[start] == ESCAPE)
        start += sequence_length(text->str + start, text->len - start);
    const char *path = text->str + start, *colon = strchr(path, ':');
    if (!colon || !g_ascii_isdigit(colon[1]) || *path == '/')
        return;
    size_t skip = g_str_has_prefix(path, "../src/") ? strlen("../src/") : 0;
    g_autofree char *local = g_strdup_printf("%s%.*s", prefix, (int)(colon - path - (ptrdiff_t)skip), path + skip);
    if (g_file_test(local, G_FILE_TEST_IS_REGULAR))
        g_string_insert(g_string_erase(text, (gssize)start, (gssize)skip), (gssize)start, prefix);
}

GString *log_text_clean(const char *line, size_t size, bool colour, const char *folder)
{
    GString *text = drop_controls(line, size, colour);
    if (folder) {
        g_autofree char *prefix = g_str_equal(folder, ".")
                                      ? g_strdup("")
                                      : g_strconcat(folder, g_str_has_suffix(folder, "/") ? "" : "/", NULL);
        place_relative_path(text, prefix);
        /* A flag such as -I needs the folder's name even where it is the current one. */
        g_string_replace(text, LAYOUT_SRC "/", prefix, 0);
        g_string_replace(text, LAYOUT_SRC, folder, 0);
    }
    return text;
}

bool log_text_is_progress(const char *line)
{
    size_t length = *line == '[' ? strspn(line + 1, G_CSET_DIGITS "/% ") : 0;
    return length >= 3 && line[length + 1] == ']' && (memchr(line, '/', length) || line[length] == '%');
}
