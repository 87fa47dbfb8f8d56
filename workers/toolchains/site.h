/* Where toolchains may be: the folders that --toolchain names, and those found on this machine. */
#pragma once

#include "common/content/digest.h"
#include "workers/sandbox/system.h"
#include "workers/toolchains/target.h"

typedef struct {
    const Target *target;
    const Driver *driver;
    /* The texts are interned: a machine has few, and they are found again every few seconds. */
    const char *folder; /* holds bin/; like the paths below, it is free of links */
    const char *name;   /* NULL for the driver's */
    const char *sysroot;
    GPtrArray *prefixes;
    bool given;           /* on the command line */
    int rank;             /* lower is preferred */
    const System *system; /* the environment that its paths are in; NULL for this machine */
} Site;

/* What to look for. Whoever is given one copies it, and borrows what it points to. */
typedef struct {
    const Target *const *targets; /* ends with NULL */
    Words given;                  /* the values of --toolchain */
    Words secrets;                /* paths that no sandbox may show */
} Search;

/* An array of Site that owns them, given ones first. Where `error` is NULL, a faulty --toolchain is skipped. */
GPtrArray *sites_find(const Search *search, GError **error);

/* An empty such array; and a copy of `model` in it, for one of its target's drivers. */
GPtrArray *sites_new(void);
const Site *sites_add(GPtrArray *sites, const Site *model, const Driver *driver);

/* The folders that a sandbox must show for it, as a text list that the caller owns. */
GPtrArray *site_roots(const Site *site);

/* Equal for equal lists of sites. */
Digest sites_digest(const GPtrArray *sites);
