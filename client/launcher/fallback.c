#include "client/launcher/fallback.h"

#include "client/launcher/key.h"
#include "client/launcher/kin_proofs.h"
#include "client/launcher/local_run.h"
#include "client/launcher/own_compiler.h"
#include "client/launcher/programs.h"
#include "client/launcher/report.h"
#include "common/base/fs.h"
#include "common/project/wrapper.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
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
    g_autoptr(GPtrArray) argv = invocation_local_argv(invocation, search);
    g_setenv("PATH", search, true);
    if (invocation->mode->has_worker)
        g_setenv(WRAPPER_BARE, "1", true);
    if (!invocation->input || restore_input(invocation->input))
        execv(invocation->local, (char **)argv->pdata);
    fprintf(stderr, "accelfarm: cannot run %s: %s\n", invocation->local, g_strerror(errno));
    return EXIT_LAUNCHER;
}

static const char *kind_of(const GError *cause)
{
    switch (error_code(cause)) {
    case FARM_ERROR_UNREACHABLE:
        return "unreachable";
    case FARM_ERROR_CONFLICT:
        return "full";
    case FARM_ERROR_NO_TOOLCHAIN:
        return "toolchain";
    case FARM_ERROR_FORBIDDEN:
    case FARM_ERROR_UNAUTHENTICATED:
        return "refused";
    default:
        return "farm_error";
    }
}

/* NULL where it has to run bare. */
static LocalRun *run_observed(Launch *launch, const char *kind)
{
    const Invocation *invocation = launch->invocation;
    if (!launch->cache || !local_cache_keeps(launch->cache) || !launch->command || invocation->exact ||
        g_hash_table_size(invocation->links) > 0)
        return NULL;
    g_autoptr(GError) error = NULL;
    kin_expect_run(launch);
    g_autoptr(LocalRun) run = local_run_new(launch, NULL, &error);
    bool is_forbidden =
        run ? !run->record && !run->needs_repeat && WIFEXITED(run->status) : error_is(error, FARM_ERROR_FORBIDDEN);
    if (is_forbidden && report_is_news(launch, "unobserved"))
        fprintf(stderr,
                "accelfarm: this machine does not let compilers be observed (%s), so their results are not kept here\n",
                error ? error->message : "their memory cannot be read");
    if (run && run->record && !run->record->result->uncached) {
        key_keep(launch, run->record, true);
        kin_keep_text(launch, run->record);
    }
    if (run && run->record && run->status == 0 && (g_str_equal(kind, "toolchain") || launch->own))
        own_compiler_learn(launch, run->record);
    return run && !run->needs_repeat ? g_steal_pointer(&run) : NULL;
}

static int end_as(const LocalRun *run)
{
    fs_write_all(STDERR_FILENO, run->streams[1]->str, run->streams[1]->len, "stderr", NULL);
    if (!fs_write_all(STDOUT_FILENO, run->streams[0]->str, run->streams[0]->len, "stdout", NULL))
        return EXIT_LAUNCHER;
    if (WIFSIGNALED(run->status)) {
        signal(WTERMSIG(run->status), SIG_DFL);
        raise(WTERMSIG(run->status));
    }
    return WIFEXITED(run->status) ? WEXITSTATUS(run->status) : 128 + WTERMSIG(run->status);
}

int fallback(Launch *launch, const char *kind, const GError *cause, const Record *earlier)
{
    const Invocation *invocation = launch->invocation;
    kind = kind ? kind : kind_of(cause);
    /* The setting is about a farm that fails. One that rightly cannot stand in for this compiler is another matter. */
    bool farms_fault = g_strv_contains(WORDS("unreachable", "refused", "farm_error"), kind);
    bool runs = farms_fault ? invocation_may_fall_back(invocation) : invocation->local != NULL;
    g_autofree char *message = text_printable(cause ? cause->message : "");
    if (!runs || ((farms_fault || (launch->api && g_str_equal(kind, "outside"))) && report_is_news(launch, kind)))
        fprintf(stderr, "accelfarm: %s%s\n", runs ? "compiling on this machine: " : "", message);
    g_autoptr(LocalRun) run = runs ? run_observed(launch, kind) : NULL;
    if (!g_str_equal(kind, FALLBACK_REPEAT))
        report_trouble(launch, &(Trouble){g_str_equal(kind, FALLBACK_ALONE) ? NULL : kind, message, runs, earlier,
                                          run ? run->record : NULL});
    g_clear_pointer(&launch->preprocessor, preprocessor_free);
    g_clear_pointer(&launch->cache, local_cache_free);
    return run ? end_as(run) : runs ? fallback_exec(invocation) : EXIT_LAUNCHER;
}
