/* The paths that a command names: in its arguments, its response files and its variables.
 *
 * This needs no grammar of any compiler's flags. Taking too little for a path costs a round on the farm or a refusal,
 * and never gives a wrong result.
 */
#pragma once

#include "client/launcher/invocation.h"

typedef enum {
    NAME_OTHER,
    NAME_OPERAND, /* a whole argument */
    NAME_OUTPUT,  /* follows a flag that is known to name one */
} NameRole;

/* What an output's flag says that it is. */
typedef enum {
    OUTPUT_SIDE,
    OUTPUT_MAIN,
    OUTPUT_DEPFILE,
    OUTPUT_CACHE, /* a folder that belongs to the compiler */
} OutputKind;

typedef struct {
    NameRole role;
    OutputKind output;
    char *spelled;  /* absolute, and otherwise as it was written */
    char *physical; /* without links; where nothing is there, the folders that exist are */
    mode_t type;    /* 0 where nothing is there */
} Name;

/* An array of Name that owns them. The caller owns it. Also fills the invocation's `words`. */
GPtrArray *names_find(Invocation *invocation);

bool names_is_source(const char *path);
bool names_is_header(const char *path);
/* A source, a header, an object or a library. */
bool names_is_input(const char *path);
