/* Sees every use of a path in a sandbox, below libc and from outside, through seccomp's user notification.
 *
 * It stops each such system call, reads its arguments, and lets it go on. So it knows what was asked, not how that
 * ended.
 */
#pragma once

#include "workers/sandbox/sandbox.h"

typedef enum {
    ACCESS_PROBE,
    ACCESS_READ,
    ACCESS_RUN,
    ACCESS_LOAD, /* maps a file as code */
    ACCESS_LIST,
    ACCESS_UPDATE,    /* changes a file, whose old bytes may remain */
    ACCESS_OVERWRITE, /* creates or truncates one */
    ACCESS_CREATE,    /* fails if there is one */
    ACCESS_MAKE_FOLDER,
    ACCESS_MAKE_LINK, /* `other` is the target */
    ACCESS_REMOVE,
    ACCESS_RENAME,    /* to `other` */
    ACCESS_HARD_LINK, /* the same */
    ACCESS_UNKNOWN,   /* the call could not be read, or is not known */
} AccessKind;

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

/* Prepares `command` to be observed. `note` is called on the observer's thread, in order. The caller owns the result.
 */
Observer *observer_start(Command *command, void (*note)(const Access *access, void *context), void *context,
                         GError **error);

/* Call once the sandbox is gone. Frees the observer, and says whether it could read the calls. */
bool observer_finish(Observer *observer);
