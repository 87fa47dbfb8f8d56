#include "workers/summary/span.h"

#include <string.h>

#define MAX_TEXT 1024

Span span_part(Span span, uint64_t offset, uint64_t size)
{
    if (offset >= span.size || size > span.size - offset)
        return (Span){(const uint8_t *)"", 0, span.big_endian};
    return (Span){span.data + offset, size, span.big_endian};
}

Span span_from(Span span, uint64_t offset)
{
    return span_part(span, offset, span.size - offset);
}

Span span_of_file(GMappedFile *file)
{
    Span whole = {(const uint8_t *)(file ? g_mapped_file_get_contents(file) : NULL),
                  file ? g_mapped_file_get_length(file) : 0};
    return span_from(whole, 0);
}

uint64_t span_number(Span span, uint64_t offset, unsigned bytes)
{
    Span part = span_part(span, offset, bytes);
    uint64_t number = 0;
    for (size_t i = 0; i < part.size; i++)
        number = number << 8 | part.data[span.big_endian ? i : part.size - 1 - i];
    return number;
}

bool span_starts_with(Span span, const char *text)
{
    return span.size >= strlen(text) && memcmp(span.data, text, strlen(text)) == 0;
}

char *span_text(Span span, uint64_t offset)
{
    Span rest = span_from(span, offset);
    return g_strndup((const char *)rest.data, strnlen((const char *)rest.data, MIN(rest.size, MAX_TEXT)));
}
