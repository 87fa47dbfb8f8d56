#include "workers/unit/unit.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/observe/record.h"
#include "workers/unit/effects.h"
#include "workers/unit/verdict.h"
#include "workers/unit/warm_sandbox.h"

#include <string.h>
#include <unistd.h>

/* Preprocessed source goes to stdout, and may be long. */
#define MAX_STREAMS_SIZE (256 * MIB)

typedef struct {
    Task *task;
    const json_t *command;
    char *search_path;
    UnitFs *fs;
    UnitRoot *root;
    Trace *trace;
    GString *streams[2];
    Upload *upload;
    json_t *result;
    WarmSandbox *warm; /* borrowed, if the unit runs in one */
    bool wanted_input;
} Unit;

static void unit_clear(Unit *unit)
{
    upload_free(unit->upload);
    g_clear_pointer(&unit->trace, trace_free);
    g_clear_pointer(&unit->root, unit_root_free);
    g_clear_pointer(&unit->fs, unit_fs_free);
    g_string_free(unit->streams[0], true);
    g_string_free(unit->streams[1], true);
    json_decref(unit->result);
    g_free(unit->search_path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Unit, unit_clear)

static void set_variables(const Unit *unit, Sandbox *sandbox)
{
    const json_t *terminal = json_object_get(unit->task->request, "terminal"),
                 *variables = json_object_get(unit->command, "env");
    strv_each (name, WORDS("TERM", "COLUMNS"))
        if (json_text(terminal, name))
            sandbox_set_variable(sandbox, name, json_text(terminal, name));
    json_each_member (name, variables) {
        g_autofree char *value = json_to_bytes(json_object_get(variables, name));
        if (value)
            sandbox_set_variable(sandbox, name, value);
    }
    sandbox_set_variable(sandbox, "PATH", unit->search_path);
    sandbox_set_variable(sandbox, "TMPDIR", UNIT_TMP);
    if (json_object_get(unit->command, "umask"))
        sandbox_set_umask(sandbox, (mode_t)json_int(unit->command, "umask") & ACCESSPERMS);
    if (!record_command_is_run(unit->command))
        sandbox_use_quick_realpath(sandbox);
}

static void keep_output(int stream, const char *data, size_t size, void *unit)
{
    g_string_append_len(((Unit *)unit)->streams[stream - 1], data, (gssize)size);
}

static bool run(Unit *unit, Outcome *outcome, GError **error)
{
    const Task *task = unit->task;
    g_autoptr(Sandbox) own = unit->warm ? NULL : unit_root_sandbox(unit->root, error);
    Sandbox *sandbox = unit->warm ? unit->warm->sandbox : own;
    Digest digest;
    bool has_input = digest_parse(json_text(unit->command, "stdin"), &digest);
    g_autoptr(GBytes) input = sandbox && has_input ? store_read(task->worker->store, &digest, GIB, error) : NULL;
    if (!sandbox || (has_input && !input))
        return false;
    set_variables(unit, sandbox);
    g_autoptr(GPtrArray) argv = json_to_words(json_object_get(unit->command, "argv"));
    g_autofree char *directory = json_to_bytes(json_object_get(unit->command, "directory"));
    /* Some programs see that a file is empty without reading it. */
    g_autoptr(GBytes) bait = g_bytes_new_static("\n", 1);
    Command command = {text_list_words(argv),
                       directory,
                       task_limits(task, json_text(task->request, "memory"), 0),
                       task->lease->lost,
                       keep_output,
                       unit,
                       .errors = json_object_get(task->request, "terminal") ? STDERR_TERMINAL : STDERR_PIPE,
                       .input = input ? input : bait};
    command.limits.output = MAX_STREAMS_SIZE;

    Observer *observer = observer_start(&command, trace_note, unit->trace, error);
    if (!observer)
        return false;
    bool ran = sandbox_run(sandbox, &command, outcome, error);
    bool observed = observer_finish(observer);
    unit->wanted_input = !input && sandbox_read_input(sandbox);
    return ran && (observed ||
                   fail(error, FARM_ERROR_SYSTEM,
                        "the worker may not read its sandboxes' memory; set kernel.yama.ptrace_scope to 1 or less"));
}

static void offer_streams(Unit *unit)
{
    for (int i = 0; i < 2; i++) {
        g_autoptr(GBytes) bytes = g_bytes_new_static(unit->streams[i]->str, unit->streams[i]->len);
        Digest digest = digest_of(unit->streams[i]->str, unit->streams[i]->len);
        if (unit->streams[i]->len > 0) {
            upload_add_bytes(unit->upload, &digest, bytes);
            json_object_set_new(unit->result, i ? "stderr" : "stdout", json_string(digest.hex));
        }
    }
}

/* The caller's own programs and plug-ins may read variables that no compiler does. */
static void list_programs(Unit *unit)
{
    g_autoptr(GPtrArray) code = trace_code(unit->trace, false);
    g_ptr_array_extend_and_steal(code, trace_code(unit->trace, true));
    g_autoptr(GPtrArray) paths = text_list_new();
    for (unsigned i = 0; i < code->len; i++)
        if (!((const Node *)code->pdata[i])->toolchain)
            text_list_add_once(paths, ((const Node *)code->pdata[i])->path);
    if (paths->len > 0)
        json_object_set_new(unit->result, "programs", json_from_words(text_list_words(paths)));
}

static json_t *publish(Unit *unit, GArray *seen, GError **error)
{
    g_autoptr(GBytes) record = record_encode(unit->command, unit->result, seen);
    Digest digest = digest_of(g_bytes_get_data(record, NULL), g_bytes_get_size(record));
    upload_add_bytes(unit->upload, &digest, record);
    g_autoptr(GPtrArray) blobs = record_blobs(unit->result);
    if (!transfer_upload(unit->task->api, unit->upload, NULL, error))
        return NULL;
    return json_pack("{ss ss so sb}", "state", "succeeded", "record", digest.hex, "blobs",
                     json_from_words(text_list_words(blobs)), "keep", !json_object_get(unit->result, "uncached"));
}

static void take_warm_sandbox_if_it_fits(Unit *unit)
{
    Task *task = unit->task;
    bool terminal = json_object_get(task->request, "terminal");
    if (task->warm && task->warm->toolchain == task->toolchain && task->warm->terminal == terminal &&
        !unit_root_changes_mounts(task, unit->fs)) {
        unit->warm = task->warm;
        task->workspace = task->warm->workspace;
    }
}

/* Scripts under `accelfarm run` expect a /tmp, whatever TMPDIR says. */
static void give_private_tmp(Unit *unit)
{
    if (record_command_is_run(unit->command) && unit_fs_find(unit->fs, "/tmp")->kind == SEEN_ABSENT &&
        symlinkat(UNIT_TMP, unit_root_fd(unit->root), "tmp") == 0)
        trace_note_private_tmp(unit->trace);
}

static json_t *execute(Unit *unit, GError **error)
{
    const Task *task = unit->task;
    g_autoptr(BlobHold) hold = blob_cache_hold(task->worker->blobs);
    unit->fs = unit_fs_new(task, error);
    if (!unit->fs)
        return NULL;
    take_warm_sandbox_if_it_fits(unit);
    unit->root = unit_root_new(task, unit->fs, error);
    if (!unit->root)
        return NULL;
    unit->trace = trace_new(unit->fs, unit->command, unit->search_path);
    give_private_tmp(unit);
    g_auto(Outcome) outcome = {0};
    int64_t started_at = g_get_real_time();
    if (!run(unit, &outcome, error))
        return NULL;
    int64_t ended_at = g_get_real_time();
    if (outcome.limit) {
        /* Outside a job there is no manifest that could raise it. */
        if (!json_text(task->request, "memory") && strstr(outcome.limit, "manifest"))
            outcome.limit[strcspn(outcome.limit, ";")] = '\0';
        fail(error, FARM_ERROR_TOO_LARGE, "the command was stopped: %s", outcome.limit);
        return NULL;
    }

    unit->result = json_pack("{si sI so sO*}", "status", outcome.status, "microseconds",
                             (json_int_t)(ended_at - started_at), "toolchain", toolchain_summary(task->toolchain),
                             "terminal", json_object_get(task->request, "terminal"));
    if (!effects_collect(unit->command, unit->root, unit->fs, unit->trace, unit->result, unit->upload, error))
        return NULL;
    offer_streams(unit);
    list_programs(unit);
    g_autoptr(GArray) seen = trace_observation(unit->trace);
    const char *reason = verdict_on(&(Run){task, unit->fs, unit->root, unit->trace, seen, unit->result, unit->streams,
                                           unit->wanted_input, started_at, ended_at});
    if (reason)
        json_object_set_new(unit->result, "uncached", json_string(reason));
    return publish(unit, seen, error);
}

json_t *unit_execute(const Task *task, GError **error)
{
    Task own = *task;
    g_auto(Unit) unit = {&own, json_object_get(task->request, "command"), toolchain_path(task->toolchain),
                         .streams = {g_string_new(NULL), g_string_new(NULL)}, .upload = upload_new()};
    g_autoptr(GError) cause = NULL;
    json_t *result = execute(&unit, &cause);
    if (result)
        return result;
    if (error_is(cause, FARM_ERROR_INVALID) || error_is(cause, FARM_ERROR_TOO_LARGE))
        return json_pack("{ss so}", "state", "failed", "message", json_from_bytes(cause->message));
    fail_with(error, &cause);
    return NULL;
}
