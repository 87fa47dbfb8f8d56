/* Shows what a job returned. The job chose the names and messages, so they are made safe for a terminal. */
#pragma once

#include "client/build/display.h"
#include "common/base/json.h"

/* Prints where each artifact is on stdout, and what it holds: beside that on a terminal, and otherwise on stderr. */
void results_text_artifacts(const char *out, const json_t *job);

/* Lists a job's "tests", which may be NULL: the first failures, the others where they are few, and the totals. */
void results_text_tests(DisplayRow *row, const json_t *tests);
