/* What stands in a compiler's place in a job, and adds the job's settings to each call. The worker writes it as a
 * script whose interpreter is the launcher, and whose second line is this in JSON. It mounts that over the real
 * program, so that every way of finding the compiler leads here. */
#pragma once

#include "common/base/shape.h"
#include "common/project/layout.h"

#define WRAPPER_ARGUMENT "--wrap"
#define WRAPPER_FIRST_LINE "#!" LAYOUT_LAUNCHER " " WRAPPER_ARGUMENT "\n"
/* Where this variable is set, a wrapper only runs its compiler. So one that runs another adds the settings once. */
#define WRAPPER_BARE "ACCELFARM_BARE"
/* A wrapper makes this file in the job's home folder when a call names GPUs that the job does not. */
#define WRAPPER_OWN_GPUS ".own-gpus"

typedef struct {
    char *language;
    char *pattern; /* a key of the manifest's `files`; NULL for all other sources */
    GStrv machine; /* gives way, as a whole, to a CPU that the call names */
    GStrv flags;   /* a GPU or a host compiler among them gives way to one that the call names */
} WrapperFlags;

typedef struct {
    char *covered;       /* the compiler's own path, without links */
    char *real;          /* where the job can still run it */
    char *project;       /* the folder that patterns start from */
    GPtrArray *flags;    /* of WrapperFlags. The first is for calls whose language none has. Empty: nothing is added */
    GStrv link;          /* follows the arguments of a link */
    bool lacks_seed;     /* the compiler is too old for ASK_SEED */
    bool takes_own_path; /* it knows ASK_OWN_PATH */
} Wrapper;

extern const Shape wrapper_shape, wrapper_flags_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Wrapper, shape_unref)
