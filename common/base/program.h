/* What every program does first, and how the daemon and the worker report. */
#pragma once

#include "common/base/json.h"

/* Starts libsodium, ignores SIGPIPE, and sends g_message() and g_warning() to program_log(). */
void program_init(const char *name);

/* Writes one line to stderr: a JSON object, or on a terminal only its message. Takes over `fields`, an object that may
 * be NULL. Whatever looks like a token is blanked. Any thread may call it. */
void program_log(const char *level, const char *message, json_t *fields);

/* Adds a request's id to this thread's lines, until it is called with NULL. Borrows `id`. */
void program_set_request(const char *id);

/* Parses and removes the options in `*arguments`, a list from g_strdupv(), and answers --help and --version. */
bool program_parse_options(char ***arguments, const char *usage, const char *summary, const GOptionEntry *entries,
                           GError **error);

/* Parses the value of a numeric option. Leaves `*value` alone if `text` is NULL. */
bool program_parse_number(const char *option, const char *text, int least, int most, int *value, GError **error);

/* Prints the error, and gives 2 for bad usage and 1 for anything else. */
int program_fail(const GError *error);
