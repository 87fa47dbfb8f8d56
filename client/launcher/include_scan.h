/* A quick look for the files that a source may include. It knows nothing of macros, conditions or comments. */
#pragma once

#include "common/base/text.h"

/* The names in quotes or angle brackets after "include" or "incbin", as a text list that the caller owns. */
GPtrArray *include_scan(const char *text, size_t size);
