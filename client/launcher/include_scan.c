#include "client/launcher/include_scan.h"

#include <string.h>

#define MAX_NAME_LENGTH 1024

static const char *skip(const char *at, const char *end, const char *characters)
{
    while (at < end && *at && strchr(characters, *at))
        at++;
    return at;
}

/* This takes in #include, #include_next, __has_include, and the assembler's .include and .incbin, also within a string.
 */
GPtrArray *include_scan(const char *text, size_t size)
{
    GPtrArray *names = text_list_new();
    const char *end = text + size;
    for (const char *at = text; size > 0 && (at = memmem(at, (size_t)(end - at), "inc", 3));) {
        const char *word = at;
        at = skip(at, end, G_CSET_a_2_z "_");
        if (!(at - word >= 7 && memcmp(word, "include", 7) == 0) && !(at - word == 6 && memcmp(word, "incbin", 6) == 0))
            continue;
        at = skip(at, end, " \t(\\");
        if (at == end || (*at != '"' && *at != '<'))
            continue;
        const char *start = ++at, *stops = start[-1] == '"' ? "\"\\\n" : ">\n";
        while (at < end && !strchr(stops, *at) && at - start < MAX_NAME_LENGTH)
            at++;
        if (at > start)
            g_ptr_array_add(names, g_strndup(start, (size_t)(at - start)));
    }
    return names;
}
