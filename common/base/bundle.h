/* Programs with their libraries and their loader, so that they run from any folder and on any C library.
 *
 * A bundle's home folder holds `loader`, the libraries in lib/, and the programs that need them in programs/. Where
 * such a program would lie, there is a copy of accelfarm-start, which needs no library, and which starts the program of
 * its own name through the loader. The portable archive is a bundle, and so is what a worker lends to an environment.
 *
 * Any thread may call these, and the caller owns what they return. A Bundle belongs to one thread at a time.
 */
#pragma once

#include "common/base/error.h"

#define BUNDLE_LOADER "loader"
#define BUNDLE_LIBRARIES "lib"
#define BUNDLE_PROGRAMS "programs"
/* The home of an installation that is a bundle, below its prefix. */
#define BUNDLE_HOME "libexec/accelfarm"

typedef struct {
    char *home;        /* relative; "" for the bundle's top */
    GHashTable *files; /* for each path in the bundle, the file to copy there */
} Bundle;

Bundle *bundle_new(const char *home);
void bundle_free(Bundle *bundle);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bundle, bundle_free)

/* Adds `program` as `path`, with what it needs. It is run if it is dynamic, and may itself lie in a bundle. */
bool bundle_add_program(Bundle *bundle, const char *path, const char *program, GError **error);

/* The home of the bundle that this process runs from, or NULL. */
char *bundle_own_home(void);
/* A path to this process's program. In a bundle, /proc/self/exe is the loader. */
const char *bundle_own_program(void);
/* A program that is not accelfarm's: from bin/ in the home of this process's bundle, or else from PATH. May be NULL. */
char *bundle_find_tool(const char *name);
