/* The paths that a command names: in its arguments, its response files and its variables. */
#pragma once

#include "client/launcher/invocation.h"
#include "common/compilers/file_kind.h"

typedef struct {
    Meaning means; /* of its flag */
    bool is_operand;
    bool is_output;
    char *spelled;  /* absolute, and otherwise as it was written */
    char *physical; /* without links; where nothing is there, the folders that exist are */
    mode_t type;    /* 0 where nothing is there */
} Name;

/* An array of Name that owns them. The caller owns it. */
GPtrArray *names_find(const Invocation *invocation);
