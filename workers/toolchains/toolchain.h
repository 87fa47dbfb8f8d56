/* One probed toolchain. Never changed after it is made, so any thread may read it. */
#pragma once

#include "common/base/shape.h"
#include "common/content/digest_memo.h"
#include "workers/sandbox/sandbox.h"
#include "workers/toolchains/site.h"

typedef struct {
    const Site *site;
    Words hidden;
    char *selector; /* TARGET/NAME@VERSION */
    const char *name;
    Digest identity;     /* of its parts */
    Digest stamp;        /* of all that its sandbox shows */
    Digest history;      /* of the stamped files, as in stamp.h */
    GHashTable *parts;   /* the digest of each, by its real path */
    json_t *description; /* what the farm and launchers are told; only for sending */

    /* What the probe printed; probe.sh says what each means. Only `version` and the two tables are always set. */
    char *version;
    GHashTable *tools;     /* paths, by name */
    GHashTable *variables; /* CC, CXX, AR and so on */
    Words archs, features, runs, part_paths;
    Words flags, link_flags, vendor_flags, vendor_link_flags, runtime;
    Words host_compilers, kernel_compilers, other_compilers, unseeded; /* paths without links */
    GStrv compiler_folders; /* of all those, each once; the probe does not print it */
    char *triple, *cross, *endian, *build_triple;
} Toolchain;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Toolchain, shape_unref)

/* Runs the driver's probe in a sandbox, and digests the programs that it names. `stamp` covers what that sandbox shows.
 * Borrows `site` and `hidden`. The caller owns the result. */
Toolchain *toolchain_probe(const Site *site, Words hidden, const Digest *stamp, DigestMemo *memo, GError **error);

/* What a unit runs on that brings its own compiler: an environment that holds nothing. Borrows. */
const Toolchain *toolchain_bare(void);

/* One of its `variables`, or NULL. Borrows. */
const char *toolchain_variable(const Toolchain *toolchain, const char *name);

/* What a result says of its toolchain. The caller owns it. */
json_t *toolchain_summary(const Toolchain *toolchain);

/* A sandbox that shows its system. `top` is as for sandbox_new_on(). The caller owns it. */
Sandbox *toolchain_sandbox(const Toolchain *toolchain, const char *top);
/* Shows its own folders. They may lie below /tmp, so this follows the mount of that. */
void toolchain_mount(const Toolchain *toolchain, Sandbox *sandbox);
/* Shows its target's devices too, and in an environment their driver's libraries. */
void toolchain_show_devices(const Toolchain *toolchain, Sandbox *sandbox);
/* Whether this machine may be able to run a target's code, whatever the toolchain. */
bool toolchain_finds_device(const Target *target);

/* All that its sandbox shows of its system and its folders, as a text list that the caller owns. */
GPtrArray *toolchain_roots(const Toolchain *toolchain);

/* What this build of the worker adds to every toolchain's stamp: another may give a job other flags. */
Digest toolchain_worker_stamp(void);

/* The PATH that finds its programs first. The caller owns it. */
char *toolchain_path(const Toolchain *toolchain);
