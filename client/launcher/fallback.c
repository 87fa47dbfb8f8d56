#include "client/launcher/fallback.h"

#include "client/launcher/programs.h"
#include "client/launcher/report.h"
#include "common/base/fs.h"
#include "common/project/wrapper.h"

#include <errno.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static bool restore_input(GBytes *input)
{
    auto_fd int fd = memfd_create("stdin", MFD_CLOEXEC);
    return fs_write_all(fd, g_bytes_get_data(input, NULL), g_bytes_get_size(input), "stdin", NULL) &&
           lseek(fd, 0, SEEK_SET) == 0 && dup2(fd, STDIN_FILENO) >= 0;
}

int fallback_exec(const Invocation *invocation)
{
    g_autofree char *search = programs_path_without_shims(invocation->tool);
    g_auto(GStrv) argv = g_strdupv((char **)invocation->argv);
    g_setenv("PATH", search, true);
    if (invocation->mode->has_worker)
        g_setenv(WRAPPER_BARE, "1", true);
    /* Tools begin their messages with this name, and find their own files by it. */
    g_autofree char *found = g_find_program_in_path(argv[0]);
    if (g_strcmp0(found, invocation->local) != 0) {
        g_free(argv[0]);
        argv[0] = g_strdup(invocation->local);
    }
    if (!invocation->input || restore_input(invocation->input))
        execv(invocation->local, argv);
    fprintf(stderr, "accelfarm: cannot run %s: %s\n", invocation->local, g_strerror(errno));
    return EXIT_LAUNCHER;
}

static const char *kind_of(const GError *cause)
{
    switch (error_code(cause)) {
    case FARM_ERROR_UNREACHABLE:
        return "unreachable";
    case FARM_ERROR_NO_TOOLCHAIN:
        return "toolchain";
    case FARM_ERROR_FORBIDDEN:
    case FARM_ERROR_UNAUTHENTICATED:
        return "refused";
    default:
        return "farm_error";
    }
}

int fallback(Launch *launch, const char *kind, const GError *cause)
{
    const Invocation *invocation = launch->invocation;
    kind = kind ? kind : kind_of(cause);
    /* The setting is about a farm that fails. One that rightly cannot stand in for this compiler is another matter. */
    bool farms_fault = g_strv_contains(WORDS("unreachable", "refused", "farm_error"), kind);
    bool runs = farms_fault ? invocation_may_fall_back(invocation) : invocation->local != NULL;
    g_autofree char *message = text_printable(cause->message);
    g_clear_pointer(&launch->cache, local_cache_free);
    report_trouble(launch, kind, message, runs);
    if (!runs || (!g_str_equal(kind, FALLBACK_LOCAL) && report_is_news(launch, kind)))
        fprintf(stderr, "accelfarm: %s%s\n", runs ? "compiling on this machine: " : "", message);
    return runs ? fallback_exec(invocation) : EXIT_LAUNCHER;
}
