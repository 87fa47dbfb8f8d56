/* Makes a line of a job's log fit to show on this machine. The job wrote it, so it is not trusted. */
#pragma once

#include <glib.h>
#include <stdbool.h>

/* Drops every control sequence, except colours where `colour` is set. Where `folder` is given, names the job's sources
 * as they are reached from here, with `folder` holding the tree. The caller owns the result. */
GString *log_text_clean(const char *line, size_t size, bool colour, const char *folder);

/* Whether a line starts as ninja's and CMake's progress does: "[3/10]" or "[ 30%]". */
bool log_text_is_progress(const char *line);
