/* What a run found when it looked at the file system, by paths without links. Any thread may call these.
 *
 * The encoding is a list of NUL-terminated strings. One that starts with '/' names a folder. Each entry of that folder
 * is then two strings: its kind, 'T' or 'I' for the toolchain's or the caller's, and its value; and its name.
 */
#pragma once

#include "common/base/text.h"
#include "common/content/digest.h"

/* A unit's private TMPDIR. */
#define UNIT_TMP "/accelfarm-tmp"
/* The one place below /dev, /proc and /sys that can hold a caller's files. People build there. */
#define UNIT_SHARED_MEMORY "/dev/shm"
/* The caller's time zone. It counts as a file, also where it is a link to one. */
#define UNIT_ZONE "/etc/localtime"

#define SEEN_NOWHERE "nowhere"

typedef enum {
    SEEN_FOLDER = 'd',
    SEEN_LINK = 'l', /* the value is its target */
    SEEN_READ = 'f', /* the value is the digest; then "%" and the mode, and "@" and the time, where they matter */
    SEEN_READ_PROGRAM = 'x', /* the same, for a file that may be run */
    SEEN_PROBED = 'p',       /* the value is the size, and the rest as above */
    SEEN_PROBED_PROGRAM = 'q',
    SEEN_ABSENT = 'a',  /* probed for; its folder may be absent too, and hold ".." */
    SEEN_WANTED = 'o',  /* the same, for one that was to be read */
    SEEN_LISTED = 'n',  /* named "."; the value is from observation_names_digest() */
    SEEN_ON_PATH = 's', /* a program that PATH led to; or with the value SEEN_NOWHERE, a name that it lacks */
    /* Only among a unit's inputs: a folder that hides the farm's at the same path. */
    SEEN_OWN_FOLDER = 'D',
} SeenKind;

/* Borrows its strings. */
typedef struct {
    SeenKind kind;
    bool toolchain;
    const char *folder;
    const char *name;
    const char *value;
} Seen;

/* Sorts `entries`, an array of Seen, and appends them. */
void observation_encode(GArray *entries, GString *out);

/* An array of Seen that borrows from `data`. Entries of one folder share the pointer to its name. */
GArray *observation_decode(const char *data, size_t size, GError **error);

/* `names` is a sorted text list. A unit never sees ".git", so that name does not count. */
Digest observation_names_digest(const GPtrArray *names);

/* Whether a sandbox has its own at this path, and lets no input take its place. A `bare` one has no system. */
bool observation_is_reserved(const char *path, bool bare);

bool seen_is_read(SeenKind kind);
bool seen_is_program(SeenKind kind);
bool seen_is_probed(SeenKind kind);
bool seen_is_absent(SeenKind kind);

/* Whether it is one of the caller's files, and was read. */
bool seen_is_input(const Seen *seen);

/* The caller owns it. */
char *seen_path(const Seen *seen);
