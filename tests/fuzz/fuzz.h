/* What the fuzz targets share. Each is one file that defines LLVMFuzzerTestOneInput(), and aborts on a broken rule.
 * They run on one thread. */
#pragma once

#include "common/content/store.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* The input up to its first zero byte. The caller owns it. */
char *fuzz_text(const uint8_t *data, size_t size);

/* A store that lasts as long as the process. A target removes what it puts there. */
Store *fuzz_store(void);

/* A parser gives a result or says why not, and never both. */
void fuzz_check_outcome(const void *result, const GError *error);

/* That a relative path stays below its root, judged without the code under test. */
void fuzz_check_inside(const char *path);

/* That a value reads back as itself. It travels in a job's result, which one odd name must not spoil. */
void fuzz_check_travels(const json_t *value);
