/* What each system call means to the observer. A call that is neither watched nor known to be harmless stops too, and
 * counts as one that could not be followed. Any thread may call these.
 */
#pragma once

#include <glib.h>
#include <seccomp.h>
#include <stdbool.h>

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
    ACCESS_CONNECT,   /* only calls_find() gives this */
    ACCESS_UNKNOWN,   /* the call could not be read, or is not known */
} AccessKind;

#define NO_ARGUMENT (-1)

/* The numbers are positions among the call's arguments. */
typedef struct {
    const char *name;
    AccessKind kind;
    int8_t folder, path, other_folder, other;
    int8_t at_flags, open_flags;
    bool follow;
} Call;

/* The seccomp program that stops them. Borrows. */
GBytes *calls_filter(void);
/* The same for an observer that has no use for ACCESS_LOAD. */
GBytes *calls_filter_without_loads(void);
/* The same outside a sandbox, where a socket may lead to any other program. The caller owns it. */
GBytes *calls_filter_unconfined(void);

/* NULL for a call that is not watched, and for any of another architecture. */
const Call *calls_find(uint32_t architecture, int number);
