#include "client/cache/warning.h"

#include "common/base/text.h"

#include <stdio.h>

void warning_print(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_autofree char *shown = text_printable(text);
    fprintf(stderr, "accelfarm: %s\n", shown);
}
