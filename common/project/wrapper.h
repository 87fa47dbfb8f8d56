/* What a job's $CC, $CXX and their kin add to each call. The worker writes it as a script whose interpreter is the
 * launcher, and whose second line is this in JSON. */
#pragma once

#include "common/base/shape.h"
#include "common/project/layout.h"

#define WRAPPER_ARGUMENT "--wrap"
#define WRAPPER_FIRST_LINE "#!" LAYOUT_LAUNCHER " " WRAPPER_ARGUMENT "\n"

typedef struct {
    char *path; /* absolute */
    GStrv command;
} WrapperException;

typedef struct {
    GStrv command; /* the compiler and its flags. A GPU or a host compiler gives way to one that the call names */
    GStrv link;    /* follows the arguments of a link */
    GPtrArray *exceptions; /* of WrapperException: sources with settings of their own */
    bool lacks_seed;       /* the compiler is too old for ASK_SEED */
} Wrapper;

extern const Shape wrapper_shape, wrapper_exception_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wrapper, shape_unref)
