#include "client/launcher/local_run.h"

#include "client/launcher/fit.h"
#include "client/launcher/observed_child.h"
#include "client/launcher/programs.h"
#include "client/launcher/this_cpu.h"
#include "client/launcher/variables.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/verdict.h"

#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

typedef struct {
    const Launch *launch;
    char *tmp, *search_path;
    UnitFs *fs;
    Trace *trace;
    UnitResult *result;
    int64_t started_at;
} Watch;

static void watch_clear(Watch *watch)
{
    if (watch->tmp && rmdir(watch->tmp) < 0)
        fs_remove(AT_FDCWD, watch->tmp, NULL);
    g_clear_pointer(&watch->trace, trace_free);
    g_clear_pointer(&watch->fs, unit_fs_free);
    shape_unref(watch->result);
    g_free(watch->tmp);
    g_free(watch->search_path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Watch, watch_clear)

void local_run_free(LocalRun *run)
{
    g_string_free(run->streams[0], true);
    g_string_free(run->streams[1], true);
    g_clear_pointer(&run->record, record_free);
    g_free(run);
}

static bool is_callers(const char *path, const void *policy)
{
    return policy_is_callers(policy, path) || policy_is_beside_outputs(policy, path);
}

static bool prepare(Watch *watch, GError **error)
{
    const Launch *launch = watch->launch;
    g_autofree char *made = g_dir_make_tmp("accelfarm-XXXXXX", error);
    watch->tmp = made ? fs_real_path(made) : NULL;
    watch->search_path = programs_path_without_shims(launch->invocation->tool);
    static const char *const all[] = {"/", NULL}, *const zone[] = {UNIT_ZONE, NULL}, *const none[] = {NULL};
    MachineView view = {
        all, zone, none, local_cache_store(launch->cache), launch->memo, .is_callers = is_callers, launch->policy};
    watch->fs = watch->tmp ? unit_fs_new(&view, NULL, NULL, error) : NULL;
    watch->trace = watch->fs ? trace_new(watch->fs, launch->command, watch->search_path, watch->tmp) : NULL;
    return watch->trace;
}

static bool keep_bytes(const Launch *launch, const void *data, size_t size, Digest *digest)
{
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    return size == 0 || local_cache_put(launch->cache, bytes, digest);
}

/* A file that was written in place keeps its mode and its other names, which a new one would not have. */
static const char *add_output(const Watch *watch, const char *path, const struct stat *status)
{
    const Node *old = unit_fs_known(watch->fs, path);
    mode_t mask = umask(0), mode = status->st_mode & ALLPERMS;
    umask(mask);
    bool is_program = mode & S_IXUSR, is_private = mode != ((is_program ? 0777 : 0666) & ~mask);
    if (!S_ISREG(status->st_mode) || status->st_nlink > 1 ||
        (is_private && (mode != (is_program ? 0700U : 0600U) || (old && old->status))))
        return "unobserved";
    /* Nor does a mode that the old file may have given it tell what a new one would have. */
    if (old && old->status && !trace_unlinked(watch->trace, path) && (is_program || !(mode & S_IRGRP)))
        return "unobserved";
    Output *output = shape_new(&output_shape);
    *output = (Output){g_strdup(path + 1), .size = status->st_size, .executable = is_program, is_private,
                       .modified = fs_nanoseconds(status->st_mtim)};
    g_ptr_array_add(watch->result->outputs, output);
    return path_is_inside(output->path) ? NULL : "unobserved";
}

static int compare_times(const void *a, const void *b)
{
    int64_t left = (*(Output *const *)a)->modified, right = (*(Output *const *)b)->modified;
    return (left > right) - (left < right);
}

/* Gives a reason where they are more than a record can say. */
static const char *list_effects(const Watch *watch)
{
    g_autoptr(GPtrArray) changes = trace_changes(watch->trace), folders = text_list_new(), removed = text_list_new();
    const char *trouble = NULL;
    list_each (const char, path, changes) {
        struct stat status;
        const Node *old = unit_fs_known(watch->fs, path);
        if (lstat(path, &status) < 0)
            text_list_extend(removed, WORDS(old && old->status ? path + 1 : NULL));
        else if (S_ISDIR(status.st_mode))
            text_list_extend(folders, WORDS(path + 1));
        else if (!trouble)
            trouble = add_output(watch, path, &status);
    }
    g_ptr_array_sort(watch->result->outputs, compare_times);
    list_each (Output, output, watch->result->outputs)
        output->modified = 0;
    watch->result->folders = g_strdupv((GStrv)folders->pdata);
    watch->result->removed = g_strdupv((GStrv)removed->pdata);
    return trouble;
}

static bool keep_effects(const Watch *watch, const LocalRun *run)
{
    list_each (Output, output, watch->result->outputs) {
        g_autofree char *path = g_strconcat("/", output->path, NULL);
        g_autoptr(GBytes) bytes = fs_read_file(AT_FDCWD, path, output->size, NULL);
        if (!bytes || !local_cache_put(watch->launch->cache, bytes, &output->sha256))
            return false;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(run->streams); i++)
        if (!keep_bytes(watch->launch, run->streams[i]->str, run->streams[i]->len, &watch->result->streams[i]))
            return false;
    return true;
}

/* A program that was run by its path is no news about PATH. */
static bool still_holds(const Watch *watch, GArray *seen)
{
    for (unsigned i = seen->len; i-- > 0;)
        if (g_array_index(seen, Seen, i).kind == SEEN_ON_PATH &&
            !fit_finds(&g_array_index(seen, Seen, i), watch->launch))
            g_array_remove_index_fast(seen, i);
    g_autoptr(GString) encoded = g_string_new(NULL);
    observation_encode(seen, encoded);
    g_autoptr(GHashTable) links = shape_map_new();
    return trace_is_steady(watch->trace) && fit_observation_holds(watch->launch, seen, NULL, links) &&
           g_hash_table_size(links) == 0;
}

static const char *judge(const Watch *watch, const LocalRun *run, GArray *seen)
{
    const Launch *launch = watch->launch;
    const CommandLine *line = launch->invocation->line;
    GBytes *input = launch->invocation->input;
    const char *trouble = list_effects(watch);
    if (input && !local_cache_put(launch->cache, input, &(Digest){0}))
        return "unobserved";
    auto_fd int top = open("/", O_PATH | O_CLOEXEC);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    g_autoptr(json_t) command = shape_encode(&unit_command_shape, launch->command);
    UnitRequest request = {launch->command, command,
                           .utc_offset = g_date_time_get_utc_offset(now) / G_TIME_SPAN_SECOND};
    Run facts = {&request,
                 watch->result,
                 watch->fs,
                 watch->trace,
                 seen,
                 top,
                 run->streams,
                 .started_at = watch->started_at,
                 watch->started_at + watch->result->microseconds};
    const char *verdict = verdict_on(&facts);
    if (verdict || trouble)
        return verdict ? verdict : trouble;
    bool is_native = line->means & MEANS_NATIVE || verdict_is_native(&facts);
    if (is_native && (line->means & MEANS_GPU_ARCH || line->traits->asks_gpu_through))
        return "cpu";
    watch->result->toolchain->stamp = is_native ? this_cpu_digest() : NULL;
    return !still_holds(watch, seen) ? "changing" : keep_effects(watch, run) ? NULL : "unobserved";
}

static Record *describe(Watch *watch, const LocalRun *run, bool has_gaps)
{
    const Launch *launch = watch->launch;
    UnitToolchain *toolchain = shape_new(&unit_toolchain_shape);
    *toolchain = (UnitToolchain){g_strdup("any"), g_strdup(UNIT_LOCAL), g_strdup("0"), g_strdup(UNIT_LOCAL)};
    UnitResult *result = watch->result = shape_new(&unit_result_shape);
    *result = (UnitResult){WEXITSTATUS(run->status),
                           g_get_real_time() - watch->started_at,
                           toolchain,
                           shape_ref(launch->invocation->terminal),
                           .outputs = shape_list_new(),
                           .roots = launch->kin ? g_strdupv(launch->kin->roots) : NULL};
    trace_describe(watch->trace, result);
    g_autoptr(GArray) seen = trace_observation(watch->trace, false);
    result->uncached = g_strdup(has_gaps ? "unobserved" : judge(watch, run, seen));
    if (result->uncached)
        g_ptr_array_set_size(result->outputs, 0);
    else
        result->variables = variables_read_by(launch, result, seen);
    return local_cache_make_record(launch->cache, launch->command, result, seen);
}

LocalRun *local_run_new(const Launch *launch, Words more, GError **error)
{
    const Invocation *invocation = launch->invocation;
    g_auto(Watch) watch = {launch};
    if (!prepare(&watch, error))
        return NULL;
    g_autoptr(GPtrArray) argv = invocation_local_argv(invocation, watch.search_path);
    text_list_extend(argv, more);
    g_auto(GStrv) environment =
        g_environ_setenv(g_environ_setenv(g_get_environ(), "PATH", watch.search_path, true), "TMPDIR", watch.tmp, true);
    g_autoptr(LocalRun) run = g_new(LocalRun, 1);
    *run = (LocalRun){.streams = {g_string_new(NULL), g_string_new(NULL)}};
    ObservedChild child = {invocation->local,
                           text_list_words(argv),
                           (Words)environment,
                           invocation->input,
                           trace_note,
                           watch.trace,
                           {run->streams[0], run->streams[1]}};
    watch.started_at = g_get_real_time();
    if (!observed_child_run(&child, error))
        return NULL;
    run->status = child.status;
    bool has_gaps = child.left_others || trace_findings(watch.trace)->has_gaps;
    /* An observed program cannot gain privileges, as a container's runtime would. */
    run->needs_repeat = child.wanted_input || (has_gaps && WIFEXITED(child.status) && child.status != 0);
    if (WIFEXITED(child.status) && child.was_observed && !run->needs_repeat)
        run->record = describe(&watch, run, has_gaps);
    return g_steal_pointer(&run);
}
