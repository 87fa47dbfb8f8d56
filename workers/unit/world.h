/* The file system as a unit finds it: the caller's files, laid over what the sandbox shows of this machine.
 *
 * It answers from the request and from outside the sandbox, so nothing that the run does can change an answer.
 * A World belongs to one thread at a time. Paths are absolute, and have no link before their last name.
 */
#pragma once

#include "common/unit/observation.h"
#include "workers/slot.h"

typedef struct {
    char *path;
    SeenKind kind; /* a folder of either kind, a link, or a file: read if its bytes are known, and else probed */
    bool toolchain;
    char *value;  /* as in an observation, without the time */
    int64_t time; /* of an input, in nanoseconds */
    mode_t mode;  /* of an input file, with its type; 0 unless the command is exact */
} Node;

typedef struct World World;

/* Fails with FARM_ERROR_INVALID unless the request's inputs form a tree. Borrows `task`. The caller owns the result. */
World *world_new(const Task *task, GError **error);
void world_free(World *world);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(World, world_free)

/* These borrow. The inputs are an array of Node, each folder before what it holds. */
const GPtrArray *world_inputs(const World *world);
const Node *world_input(const World *world, const char *path);
/* Never NULL: the kind is SEEN_ABSENT where there is nothing. */
const Node *world_find(World *world, const char *path);
/* For a path whose folder is absent, and which may therefore hold "..". */
const Node *world_absent(World *world, const char *path, bool toolchain);
/* How many paths it knows of. */
unsigned world_size(const World *world);

/* Whether a path lies in what the sandbox mounts of this machine, leaving aside what is hidden there. */
bool world_is_mounted(const World *world, const char *path);
/* Whether the sandbox would show this machine's file at a path that no input has. */
bool world_shows(const World *world, const char *path);

/* For a file: where its first bytes can be read, or -1; and its digest, which is all zeros if the caller sent none. */
int world_open(const World *world, const Node *node);
bool world_digest(const World *world, const Node *node, Digest *digest);
int64_t world_file_size(const World *world, const Node *node);
/* Whether a file matches a pattern; and whether it is an input that is text, and does. */
bool world_matches(const World *world, const Node *node, const GRegex *pattern);
bool world_mentions(const World *world, const Node *node, const GRegex *pattern);
/* A regular expression for those. The caller owns it. */
GRegex *world_pattern(const char *expression);

Digest world_listing(const World *world, const char *folder);

bool node_is_folder(const Node *node);
