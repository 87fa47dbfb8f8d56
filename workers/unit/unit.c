#include "workers/unit/unit.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/observe/verdict.h"
#include "workers/observed/machine.h"
#include "workers/unit/effects.h"
#include "workers/unit/passes.h"
#include "workers/unit/warm_sandbox.h"

#include <string.h>
#include <unistd.h>

/* Preprocessed source goes to stdout, and may be long. */
#define MAX_STREAMS_SIZE (256 * MIB)

typedef struct {
    Task *task;
    UnitRequest *request;
    GPtrArray *roots; /* all that the sandbox mounts */
    char *search_path;
    UnitFs *fs;
    UnitRoot *root;
    Trace *trace;
    GString *streams[2];
    Upload *upload;
    UnitResult *result;
    Observer *observer;
    Passes *passes; /* or NULL */
    BlobHold *hold;
    WarmSandbox *warm; /* borrowed, if the unit runs in one */
    int64_t began_at;  /* on the wall clock, before it looked at any file */
    bool wanted_input;
} Unit;

static void unit_clear(Unit *unit)
{
    upload_free(unit->upload);
    g_clear_pointer(&unit->passes, passes_free);
    g_clear_pointer(&unit->hold, blob_cache_release);
    g_clear_pointer(&unit->trace, trace_free);
    g_clear_pointer(&unit->root, unit_root_free);
    g_clear_pointer(&unit->fs, unit_fs_free);
    g_string_free(unit->streams[0], true);
    g_string_free(unit->streams[1], true);
    shape_unref(unit->result);
    shape_unref(unit->request);
    g_ptr_array_unref(unit->roots);
    g_free(unit->search_path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Unit, unit_clear)

static void set_variables(const Unit *unit, Sandbox *sandbox)
{
    const UnitCommand *command = unit->request->command;
    const Terminal *terminal = unit->request->terminal;
    if (terminal && terminal->type)
        sandbox_set_variable(sandbox, "TERM", terminal->type);
    if (terminal && terminal->columns)
        sandbox_set_variable(sandbox, "COLUMNS", terminal->columns);
    map_each (name, value, unit->request->variables)
        sandbox_set_variable(sandbox, name, value);
    map_each (name, value, command->env)
        sandbox_set_variable(sandbox, name, value);
    sandbox_set_variable(sandbox, "PATH", unit->search_path);
    sandbox_set_variable(sandbox, "TMPDIR", UNIT_TMP);
    if (command->new_mode)
        sandbox_set_umask(sandbox, ACCESSPERMS & ~(mode_t)command->new_mode);
    if (!unit_command_is_run(command))
        sandbox_use_quick_realpath(sandbox);
}

static void observe(int listener, void *context)
{
    Unit *unit = context;
    unit->observer = unit->passes ? observer_start(listener, passes_note, unit->passes)
                                  : observer_start(listener, trace_note, unit->trace);
}

static void keep_output(int stream, const char *data, size_t size, void *unit)
{
    g_string_append_len(((Unit *)unit)->streams[stream - 1], data, (gssize)size);
}

static bool run(Unit *unit, Outcome *outcome, GError **error)
{
    const Task *task = unit->task;
    const UnitRequest *request = unit->request;
    g_autoptr(Sandbox) own = unit->warm ? NULL : unit_root_sandbox(unit->root, error);
    Sandbox *sandbox = unit->warm ? unit->warm->sandbox : own;
    bool has_input = *request->command->input.hex;
    /* Without any, it gets one byte, because some programs see that a file is empty without reading it. */
    g_autoptr(GBytes) input = !sandbox    ? NULL
                              : has_input ? store_read(task->worker->store, &request->command->input, GIB, error)
                                          : g_bytes_new_static("\n", 1);
    g_autoptr(GPtrArray) argv =
        !input         ? NULL
        : unit->passes ? passes_start(unit->passes, sandbox, unit->fs, unit->trace, unit_root_fd(unit->root), error)
                       : text_list_of((Words)request->command->argv);
    if (!argv)
        return false;
    set_variables(unit, sandbox);
    Command command = {text_list_words(argv),
                       request->command->directory,
                       task_limits(task, request->memory, 0),
                       task->lease->lost,
                       keep_output,
                       unit,
                       request->terminal ? STDERR_TERMINAL : STDERR_PIPE,
                       input,
                       calls_filter(),
                       observe};
    command.limits.output = MAX_STREAMS_SIZE;
    if (unit->passes)
        g_clear_pointer(&unit->hold, blob_cache_release);
    bool ran = sandbox_run(sandbox, &command, outcome, error);
    bool observed = unit->observer && observer_finish(g_steal_pointer(&unit->observer));
    unit->wanted_input = !has_input && sandbox_read_input(sandbox);
    return ran && (observed ||
                   fail(error, FARM_ERROR_SYSTEM,
                        "the worker may not read its sandboxes' memory; set kernel.yama.ptrace_scope to 1 or less"));
}

static void add_streams(Unit *unit)
{
    for (size_t i = 0; i < G_N_ELEMENTS(unit->streams); i++) {
        g_autoptr(GBytes) bytes = g_bytes_new_static(unit->streams[i]->str, unit->streams[i]->len);
        if (unit->streams[i]->len > 0) {
            unit->result->streams[i] = digest_of(unit->streams[i]->str, unit->streams[i]->len);
            upload_add_bytes(unit->upload, &unit->result->streams[i], bytes);
        }
    }
}

static json_t *publish(Unit *unit, int64_t started_at, GError **error)
{
    const Toolchain *toolchain = unit->task->toolchain;
    UnitResult *result = unit->result;
    g_autoptr(GPtrArray) files = g_ptr_array_new_null_terminated(1, NULL, true);
    map_each (path, digest, toolchain->parts)
        g_ptr_array_add(files, path);
    strv_each (path, toolchain->site->system ? toolchain->part_paths : NULL)
        g_ptr_array_add(files, (char *)path);
    map_each (name, path, toolchain->tools)
        g_ptr_array_add(files, path);
    bool dated = false;
    list_each (const Output, output, result->outputs)
        dated |= output->modified != 0;
    g_autoptr(GArray) seen = trace_observation(unit->trace, dated);
    if (machine_has_changed(unit->task) &&
        (trace_findings(unit->trace)->has_gaps || !machine_is_untouched(unit->fs, seen, unit->began_at)) &&
        !machine_fail_changed(unit->task, error))
        return NULL;
    result->uncached = g_strdup(
        verdict_on(&(Run){unit->request, result, unit->fs, unit->trace, seen, unit_root_fd(unit->root), unit->streams,
                          text_list_words(files), unit->wanted_input, started_at, started_at + result->microseconds}));
    g_autoptr(GBytes) record = record_encode(unit->request->command_as_sent, result, seen);
    Digest digest = digest_of(g_bytes_get_data(record, NULL), g_bytes_get_size(record));
    upload_add_bytes(unit->upload, &digest, record);
    g_autoptr(GPtrArray) blobs = record_blobs(result);
    Lease *lease = unit->task->lease;
    if (!transfer_enclose(unit->task->api, unit->upload, NULL, lease->enclosed, error))
        return NULL;
    return json_pack("{ss ss so sb sI}", "state", "succeeded", "record", digest.hex, "blobs",
                     json_from_words(text_list_words(blobs)), "keep", !result->uncached, "peak_memory",
                     (json_int_t)lease->memory.peak);
}

static void take_warm_sandbox_if_it_fits(Unit *unit)
{
    Task *task = unit->task;
    bool terminal = unit->request->terminal;
    if (task->warm && !unit->passes && task->warm->toolchain == task->toolchain && task->warm->terminal == terminal &&
        !unit_root_changes_mounts(task, unit->fs)) {
        unit->warm = task->warm;
        task->workspace = task->warm->workspace;
    }
}

/* Scripts under `accelfarm run` expect a /tmp, whatever TMPDIR says. */
static void give_private_tmp(Unit *unit)
{
    if (unit_command_is_run(unit->request->command) && unit_fs_find(unit->fs, "/tmp")->kind == SEEN_ABSENT &&
        symlinkat(UNIT_TMP, unit_root_fd(unit->root), "tmp") == 0)
        trace_note_private_tmp(unit->trace);
}

static bool prepare(Unit *unit, GError **error)
{
    const Task *task = unit->task;
    UnitRequest *request = unit->request = shape_decode(&unit_request_shape, task->request, error);
    if (!request || (!*request->command->argv && !fail(error, FARM_ERROR_INVALID, "a unit's command is empty")))
        return false;
    unit->fs = machine_fs_new(task, unit->roots, request->inputs, request->times, error);
    if (!unit->fs)
        return false;
    if (!unit_fs_has_callers_compiler(unit->fs)) {
        g_clear_pointer(&request->variables, g_hash_table_unref);
    } else if (request->search_path) {
        g_free(unit->search_path);
        unit->search_path = g_strdup(request->search_path);
    }
    unit->passes = passes_new(task, request, unit->fs);
    take_warm_sandbox_if_it_fits(unit);
    return true;
}

static bool fill_workspace(Unit *unit, GError **error)
{
    unit->root = unit_root_new(unit->task, unit->request, unit->fs, error);
    unit->trace = trace_new(unit->fs, unit->request->command, unit->search_path, UNIT_TMP);
    if (unit->root)
        give_private_tmp(unit);
    return unit->root;
}

static bool start_afresh(Unit *unit, GError **error)
{
    const char *workspace = unit->task->workspace;
    g_clear_pointer(&unit->trace, trace_free);
    g_clear_pointer(&unit->root, unit_root_free);
    g_string_truncate(unit->streams[0], 0);
    g_string_truncate(unit->streams[1], 0);
    return fs_remove(AT_FDCWD, workspace, error) &&
           (mkdir(workspace, 0755) == 0 || fail_errno(error, "cannot make a workspace"));
}

/* A compile with passes may take a second run, for which those that it has done are hits. */
static bool run_to_the_end(Unit *unit, Outcome *outcome, GError **error)
{
    while (fill_workspace(unit, error) && run(unit, outcome, error)) {
        PassesVerdict verdict =
            unit->passes ? passes_finish(unit->passes, outcome->status, unit->streams) : PASSES_DONE;
        bool has_inputs = unit->hold;
        unit->hold = has_inputs ? unit->hold : blob_cache_hold(unit->task->worker->blobs);
        if (verdict == PASSES_DONE || outcome->limit)
            return has_inputs || unit_root_fetch(unit->root, error);
        if (verdict == PASSES_WHOLE)
            g_clear_pointer(&unit->passes, passes_free);
        if (!start_afresh(unit, error))
            return false;
    }
    return false;
}

static json_t *execute(Unit *unit, GError **error)
{
    unit->hold = blob_cache_hold(unit->task->worker->blobs);
    g_auto(Outcome) outcome = {0};
    if (!prepare(unit, error))
        return NULL;
    int64_t started_at = g_get_real_time();
    if (!run_to_the_end(unit, &outcome, error))
        return NULL;
    if (outcome.limit) {
        /* Outside a job there is no manifest that could raise it. */
        if (!unit->request->memory && strstr(outcome.limit, "manifest"))
            outcome.limit[strcspn(outcome.limit, ";")] = '\0';
        return fail_null(error, FARM_ERROR_TOO_LARGE, "the command was stopped: %s", outcome.limit);
    }
    g_autoptr(json_t) toolchain = toolchain_summary(unit->task->toolchain);
    unit->result = shape_new(&unit_result_shape);
    *unit->result =
        (UnitResult){outcome.status,
                     g_get_real_time() - started_at,
                     shape_decode(&unit_toolchain_shape, toolchain, NULL),
                     shape_ref(unit->request->terminal),
                     .roots = g_strdupv(unit->request->roots),
                     .variables = unit->request->variables ? g_hash_table_ref(unit->request->variables) : NULL};
    trace_describe(unit->trace, unit->result);
    if (unit->passes)
        passes_describe(unit->passes, unit->result);
    add_streams(unit);
    return effects_collect(unit->root, unit->fs, unit->trace, unit->request->command->new_mode, unit->result,
                           unit->upload, error)
               ? publish(unit, started_at, error)
               : NULL;
}

json_t *unit_execute(const Task *task, GError **error)
{
    Task own = *task;
    g_auto(Unit) unit = {&own,
                         NULL,
                         text_list_new(),
                         toolchain_path(task->toolchain),
                         .streams = {g_string_new(NULL), g_string_new(NULL)},
                         .upload = upload_new(),
                         .began_at = g_get_real_time()};
    g_autoptr(GError) cause = NULL;
    json_t *result = execute(&unit, &cause);
    return result ? result : task_failure(&cause, error);
}
