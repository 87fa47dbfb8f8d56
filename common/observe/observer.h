/* Sees every use of a path by some processes, below libc and from outside, through seccomp's user notification.
 *
 * It stops each such system call, reads its arguments, and lets it go on. So it knows what was asked, not how that
 * ended.
 */
#pragma once

#include "common/observe/calls.h"

/* Paths are absolute, and otherwise as the program spelled them. */
typedef struct {
    AccessKind kind;
    const char *path;
    const char *other;
    bool follow; /* a link in the last place */
    bool creates;
    bool appends;
} Access;

typedef struct Observer Observer;

/* Takes over `listener`, which came from installing calls_filter(). `note` is called on the observer's thread, in
 * order. The caller owns the result. */
Observer *observer_start(int listener, void (*note)(const Access *access, void *context), void *context);

/* Call once the processes are gone. Frees the observer, and says whether it could read their calls. */
bool observer_finish(Observer *observer);

/* Lets all calls go on unseen, until the processes are gone. */
void observer_let_pass(int listener);
