/* Reads JUnit XML, as ctest, pytest, googletest and meson write it. A Junit belongs to one thread. */
#pragma once

#include "common/base/json.h"

typedef struct Junit Junit;

Junit *junit_new(void);
void junit_free(Junit *junit);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Junit, junit_free)

/* Adds a file's tests, and ignores a file of any other kind. Fails on a report that is cut short, malformed or too
 * large, of which the tests before that point are kept. The bytes are untrusted. */
bool junit_read(Junit *junit, const char *data, size_t size, GError **error);

/* A job's "tests", or NULL if no file was a report: the numbers "passed", "failed" and "skipped", and "cases", with the
 * failed ones first. That list is bounded. A case has "name" and "state", and perhaps "milliseconds" and "message".
 * The caller owns the result. */
json_t *junit_results(const Junit *junit);
