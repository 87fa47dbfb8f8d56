/* What a job touched. Its result is reused for another tree, or on another state of a worker's system, while all of
 * that is as it was. Any thread may call these. */
#pragma once

#include "common/base/shape.h"
#include "common/content/tree.h"

/* A use of the source is one of these, a path from the top of the tree, and a NUL. The path need not exist. */
typedef enum {
    USE_PATH = 'p',
    USE_LISTING = 'l', /* the names and kinds in a folder */
    USE_ALL_BELOW = 'w',
    USE_GLOB = 'g',      /* all that it matches */
    USE_SELECTION = 's', /* has no path: the names of all files that the sources recipe might build */
} SourceUse;

typedef struct {
    Digest uses;   /* a blob of its uses of the source */
    Digest source; /* what footprint_of_source() gave for them */
    Digest system; /* a blob with an observation of the worker's own files; empty in an environment */
    Digest setup;  /* of all that the worker gave it: the toolchain, variables and scripts */
} Footprint;
extern const Shape footprint_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Footprint, shape_unref)

#define MAX_FOOTPRINT_SIZE (64 * 1024 * 1024)

/* Equal for two listings of trees exactly where a job with those settings and uses could not tell them apart. */
Digest footprint_of_source(GBytes *encoded, const GPtrArray *listing, const json_t *settings);

/* A job does not see accelfarm.lock, so that the build which writes it and the next one are equal. With `commit_info`
 * it does, since git would miss the file. */
bool footprint_leaves_out(const TreeEntry *entry, const json_t *settings);
