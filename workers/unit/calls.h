/* What each system call means to the observer. A call that is neither watched nor known to be harmless stops too, and
 * counts as one that could not be followed. Any thread may call these.
 */
#pragma once

#include "workers/unit/observer.h"

#define NO_ARGUMENT (-1)

/* The numbers are positions among the call's arguments. */
typedef struct {
    const char *name;
    AccessKind kind;
    int8_t folder, path, other_folder, other;
    int8_t at_flags, open_flags;
    bool follow;
} Call;

/* The seccomp program that stops them, or NULL where libseccomp cannot make it. Borrows. */
GBytes *calls_filter(void);

/* NULL for a call that is not watched, and for any of another architecture. */
const Call *calls_find(uint32_t architecture, int number);
