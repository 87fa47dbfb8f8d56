/* What every program does first, and how the daemon and the worker report. */
#pragma once

#include "common/error.h"

/* Starts libsodium, ignores SIGPIPE, and sends g_message() and g_warning() to stderr, one timed line each. */
void program_init(const char *name);

/* Parses and removes the options in `*arguments`, a list from g_strdupv(), and answers --help and --version. */
bool program_parse_options(char ***arguments, const char *usage, const char *summary, const GOptionEntry *entries,
                           GError **error);

/* Parses the value of a numeric option. Leaves `*value` alone if `text` is NULL. */
bool program_parse_number(const char *option, const char *text, int least, int most, int *value, GError **error);

/* Prints the error, and gives 2 for bad usage and 1 for anything else. */
int program_fail(const GError *error);
