/* The file system as a unit finds it: the caller's files, laid over what is shown of this machine.
 *
 * It answers from its arguments and from outside any sandbox, so nothing that the run does can change an answer.
 * A UnitFs belongs to one thread at a time. Paths are absolute, and have no link before their last name.
 */
#pragma once

#include "common/base/shape.h"
#include "common/content/store.h"
#include "common/observe/observation.h"

typedef struct {
    char *path;
    SeenKind kind;       /* a folder of either kind, a link, or a file: read if its bytes are known, and else probed */
    bool toolchain;      /* it is this machine's, and no input */
    char *value;         /* as in an observation, without the time */
    int64_t time;        /* of an input, in nanoseconds */
    mode_t mode;         /* of an input, with its type; 0 unless the command is exact */
    bool callers;        /* it is no part of the compiler. On a worker's own toolchain, that is all but `toolchain` */
    struct stat *status; /* in a live file system: as it was first found, unless it was absent */
} Node;

typedef struct UnitFs UnitFs;

typedef struct {
    Words roots;    /* the paths of this machine that are shown */
    Words followed; /* those among them that, if they are links, are shown as what they lead to */
    Words hidden;   /* paths below the roots that are not */
    Store *store;   /* has the inputs' bytes */
    DigestMemo *memo;
    const char *top; /* the folder that stands for "/" in all of those paths; NULL for the real one */
    bool bare;       /* nothing is shown, and the compiler is among the inputs */
    /* Makes it live: the run is on this machine's real files, each of which is looked up before the run touches it. */
    bool (*is_callers)(const char *path, const void *context);
    const void *context;
} MachineView;

/* `inputs` and `times` are a request's, and may be NULL. Fails with FARM_ERROR_INVALID unless they form a tree. Borrows
 * what `view` points to. The caller owns the result. */
UnitFs *unit_fs_new(const MachineView *view, const json_t *inputs, const json_t *times, GError **error);
void unit_fs_free(UnitFs *fs);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnitFs, unit_fs_free)

/* These borrow. The inputs are an array of Node, each folder before what it holds. */
const GPtrArray *unit_fs_inputs(const UnitFs *fs);
const Node *unit_fs_input(const UnitFs *fs, const char *path);
/* Never NULL: the kind is SEEN_ABSENT where there is nothing. */
const Node *unit_fs_find(UnitFs *fs, const char *path);
/* For a path whose folder is absent, and which may therefore hold "..". */
const Node *unit_fs_absent(UnitFs *fs, const char *path, bool callers);
/* What it has looked up at a path, or NULL. */
const Node *unit_fs_known(const UnitFs *fs, const char *path);
/* Whether it is live; and whether that or bare, so that the compiler is no toolchain that a worker has tried. */
bool unit_fs_is_live(const UnitFs *fs);
bool unit_fs_has_callers_compiler(const UnitFs *fs);
/* In a live one: digests a caller's file before the run reads it; and says whether a node is still as it was found. */
void unit_fs_note_read(const UnitFs *fs, const Node *node);
bool unit_fs_is_unchanged(const Node *node);
/* How many paths it knows of. */
unsigned unit_fs_size(const UnitFs *fs);

/* Whether a path lies in what the sandbox mounts of this machine, leaving aside what is hidden there. */
bool unit_fs_is_mounted(const UnitFs *fs, const char *path);
/* Whether the sandbox would show this machine's file at a path that no input has. */
bool unit_fs_shows(const UnitFs *fs, const char *path);

/* Where a path that it shows lies on this machine; and that path without links, or NULL. The caller owns them. */
char *unit_fs_locate(const UnitFs *fs, const char *path);
char *unit_fs_real_path(const UnitFs *fs, const char *path);

/* For a file: where its first bytes can be read, or -1; and its digest, which is all zeros if the caller sent none. */
int unit_fs_open(const UnitFs *fs, const Node *node);
bool unit_fs_digest(const UnitFs *fs, const Node *node, Digest *digest);
int64_t unit_fs_file_size(const UnitFs *fs, const Node *node);
/* NULL where it cannot be read. The caller owns it. */
GMappedFile *unit_fs_map(const UnitFs *fs, const Node *node);
/* Whether a file matches a pattern; and whether it is a caller's that is text, and does. */
bool unit_fs_matches(const UnitFs *fs, const Node *node, const GRegex *pattern);
bool unit_fs_mentions(const UnitFs *fs, const Node *node, const GRegex *pattern);
/* A regular expression for those. The caller owns it. */
GRegex *unit_fs_pattern(const char *expression);

Digest unit_fs_names_digest(const UnitFs *fs, const char *folder);

bool node_is_folder(const Node *node);
