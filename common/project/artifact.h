/* The files that a job returns, as JSON: {"path", "sha256", "size"}, with "executable": true where it is,
 * and for a symbolic link its target as "link", which is then what the digest and the size describe.
 * One that holds code has "holds", as in workers/summary/summary.h. */
#pragma once

#include "common/base/shape.h"
#include "common/content/digest.h"

/* Checks the shape, and that nothing in the list could be written or could point outside its folder. */
bool artifacts_check(const json_t *artifacts, GError **error);

/* The digests of the blobs that a checked list needs, borrowed from it. */
GPtrArray *artifacts_digests(const json_t *artifacts);

/* Whether every Linux system has this shared library: a part of glibc, libgcc_s or libstdc++. */
bool artifact_is_base_library(const char *name);

#define COMPILE_COMMANDS_NAME "compile_commands.json"

/* An entry of a compilation database. Its paths are the sandbox's, and `directory` and `file` are absolute. */
typedef struct {
    char *directory, *file;
    GStrv arguments;
} CompileCommand;

/* The blob whose digest is a job's "compile_commands". It is no artifact: it is not signed, and a hit may lack it. */
typedef struct {
    char *build;         /* $BUILD, unless that holds the project */
    GPtrArray *commands; /* of CompileCommand */
    GHashTable *headers; /* the text of each that the build generated, by its path from `build` */
} CompileCommands;

extern const Shape compile_command_shape, compile_commands_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(CompileCommands, shape_unref)
