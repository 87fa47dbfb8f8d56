/* Where toolchains may be: the folders that --toolchain names, and those found on this machine. */
#pragma once

#include "common/base/json.h"
#include "common/content/digest.h"
#include "workers/targets/targets.h"

typedef struct {
    const Target *target;
    const Driver *driver;
    char *folder; /* holds bin/; like the paths below, it is free of links */
    char *name;   /* NULL for the driver's */
    char *sysroot;
    GPtrArray *prefixes;
    bool given; /* on the command line */
    int rank;   /* lower is preferred */
} Site;

/* An array of Site that owns them, given ones first. Where `error` is NULL, a faulty --toolchain is skipped. */
GPtrArray *sites_find(Words options, GError **error);

/* The folders that a sandbox must show for it, as a text list that the caller owns. */
GPtrArray *site_roots(const Site *site);

/* Equal for equal lists of sites. */
Digest sites_digest(const GPtrArray *sites);
