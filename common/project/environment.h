/* An environment as the daemon has resolved it: all that a worker needs to put its root together. It is stored as a
 * blob of canonical JSON, whose digest names it. So it holds no address, and is the same on any farm. */
#pragma once

#include "common/base/shape.h"
#include "common/content/digest.h"

/* Packages have this written into their files. */
#define ENVIRONMENT_CONDA_INSIDE "opt/conda"
#define ENVIRONMENT_CONDA "/" ENVIRONMENT_CONDA_INSIDE
#define MAX_ENVIRONMENT_TEXT (16 * 1024 * 1024)

/* Each worker offers one toolchain of this target and name, whose version is its CPU. It stands for every toolchain
 * that an environment may have. Its `runs` lists the targets whose tests it may run, and the environments that it
 * holds. */
#define ENVIRONMENT_OFFER_TARGET "any"
#define ENVIRONMENT_OFFER_NAME "environment"
#define ENVIRONMENT_SELECTOR ENVIRONMENT_OFFER_TARGET "/" ENVIRONMENT_OFFER_NAME "@"
#define ENVIRONMENT_OFFER_IDENTITY "0000000000000000000000000000000000000000000000000000000000000000"
/* In place of a digest: the environment that holds nothing, for a unit that brings its own compiler. */
#define ENVIRONMENT_BARE ENVIRONMENT_OFFER_IDENTITY

typedef struct {
    char *channel; /* by name, with its platform: conda-forge/linux-64 */
    char *file;
    Digest sha256;
} Package;

typedef struct {
    char *machine;       /* as `uname -m` names it */
    char *image;         /* "sha256:" and the digest of its manifest for that machine; or NULL */
    GStrv layers;        /* digests of tar files, perhaps compressed, the lowest first */
    GStrv variables;     /* the image's, as NAME=VALUE */
    GPtrArray *packages; /* of Package, each after those that it depends on */
} Environment;

extern const Shape environment_shape, package_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Environment, shape_unref)

/* The digests of its layers and packages, as a text list that the caller owns. */
GPtrArray *environment_blobs(const Environment *environment);

/* "python" for python-3.12.8-h9e4cc4f_1_cpython.conda, and the rest without the extension. The caller owns them. */
char *package_name(const Package *package);
char *package_release(const Package *package);
