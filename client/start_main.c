/* accelfarm-start; see common/base/bundle.h. It is static, because it starts on any system. */
#include "common/base/bundle.h"
#include "common/project/layout.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A folder's name may hold a ':', which would end it in a list of folders. */
#define LIBRARY_PATH "$ORIGIN/../" BUNDLE_LIBRARIES

static void start_from(const char *home, const char *name, int count, char **arguments)
{
    char loader[PATH_MAX + 32], program[2 * PATH_MAX];
    snprintf(loader, sizeof loader, "%s/" BUNDLE_LOADER, home);
    snprintf(program, sizeof program, "%s/" BUNDLE_PROGRAMS "/%.255s", home, name);
    char *start[] = {loader, "--library-path", LIBRARY_PATH, "--argv0", arguments[0], program};
    char **argv = access(program, R_OK) == 0 ? calloc(G_N_ELEMENTS(start) + (size_t)count, sizeof *argv) : NULL;
    if (!argv)
        return;
    memcpy(mempcpy(argv, start, sizeof start), arguments + 1, (size_t)count * sizeof *argv);
    execv(loader, argv);
    free(argv);
}

int main(int count, char **arguments)
{
    char own[PATH_MAX] = "", home[PATH_MAX + 32], real[PATH_MAX];
    char *slash = count > 0 && readlink("/proc/self/exe", own, sizeof own - 1) > 0 ? strrchr(own, '/') : NULL;
    if (!slash) {
        fputs("accelfarm: cannot read /proc/self/exe; mount /proc\n", stderr);
        return 126;
    }
    *slash = '\0';
    const char *places[] = {".", ("../" BUNDLE_HOME), ".."};
    for (size_t i = 0; i < G_N_ELEMENTS(places); i++) {
        snprintf(home, sizeof home, "%s/%s", own, places[i]);
        if (realpath(home, real))
            start_from(real, slash + 1, count, arguments);
    }
    /* A job has its launcher mounted apart from the rest. */
    start_from(LAYOUT_LENT, slash + 1, count, arguments);
    fprintf(stderr, "%s: cannot start from '%s'; keep the unpacked folder whole, and link to its programs\n", slash + 1,
            own);
    return 126;
}
