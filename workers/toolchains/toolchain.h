/* One probed toolchain. Never changed after it is made, so any thread may read it. */
#pragma once

#include "common/content/digest_memo.h"
#include "workers/sandbox/sandbox.h"
#include "workers/toolchains/site.h"

struct Toolchain {
    const Site *site;
    Words hidden;
    char *selector;      /* TARGET/NAME@VERSION */
    json_t *facts;       /* what the probe printed: for each key, the list of its values */
    json_t *description; /* for the farm, with "identity" and "stamp" */
    Digest history;      /* of the stamped files, as in stamp.h */
};

/* Runs the driver's probe in a sandbox, and digests the programs that it names. `stamp` covers what that sandbox shows.
 * Borrows `site` and `hidden`. The caller owns the result. */
Toolchain *toolchain_probe(const Site *site, Words hidden, const Digest *stamp, DigestMemo *memo, GError **error);
void toolchain_free(Toolchain *toolchain);

/* The first value of a fact, or NULL; and all of them. Both borrow. */
const char *toolchain_fact(const Toolchain *toolchain, const char *key);
const json_t *toolchain_facts(const Toolchain *toolchain, const char *key);

/* What a result says of its toolchain. The caller owns it. */
json_t *toolchain_summary(const Toolchain *toolchain);

/* Show the toolchain's folders, and its target's devices, in a sandbox. */
void toolchain_mount(const Toolchain *toolchain, Sandbox *sandbox);
void toolchain_show_devices(const Toolchain *toolchain, Sandbox *sandbox);

/* The PATH that finds its programs first. The caller owns it. */
char *toolchain_path(const Toolchain *toolchain);
