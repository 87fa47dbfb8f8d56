/* The macros that a command defines and undefines. The caller owns what is returned. Any thread may call these. */
#pragma once

#include "common/compilers/traits.h"

/* Takes -D and -U out of a command. Gives the other words as a text list, and appends each of those to the text list
 * `macros` as one word, such as -DNAME=1. */
GPtrArray *macros_split(const Traits *traits, Words argv, GPtrArray *macros);

/* For such a word. */
char *macros_name(const char *macro);

/* Whether two texts differ only in the plain values of #define lines. Adds those macros' names to a text list, and the
 * other lines to `rest`. */
bool macros_compare_headers(const char *one, const char *other, GPtrArray *names, GString *rest);

/* It stands for one where the value may not be shown. */
#define MACROS_TOKEN_LENGTH 16
char *macros_token(const char *macro);

/* A value that shows or fails wherever the preprocessor expands it. */
#define MACROS_POISON "@accelfarm@"
