#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/observation.h"
#include "common/project/survey.h"
#include "common/project/toolchain.h"
#include "workers/fetch/proxy.h"
#include "workers/stages/stages.h"
#include "workers/unit/gateway.h"

/* clang-format off */
static const Shape request_shape = SHAPE(JobRequest, "a job's request",
    MEMBER(JobRequest, tree, AS_DIGEST, REQUIRED),
    MEMBER(JobRequest, history, AS_DIGEST),
    MEMBER(JobRequest, local_git, AS_WORDS),
    MEMBER(JobRequest, settings, AS_JSON, REQUIRED));
/* clang-format on */

static const struct {
    const char *name;
    const char *mount;
    bool writable;
} folders[] = {
    {"src", LAYOUT_SRC, true},    {"build", LAYOUT_BUILD, true},       {"install", LAYOUT_PREFIX, true},
    {"plan", LAYOUT_PLAN, false}, {"home", LAYOUT_ROOT "/home", true}, {"tmp", "/tmp", true},
    {"kept", UNIT_TMP, true},
};

static void job_clear(Job *job)
{
    shape_unref(job->request);
    shape_unref(job->settings);
    g_hash_table_unref(job->variables);
    g_ptr_array_unref(job->defines);
    g_ptr_array_unref(job->includes);
    g_ptr_array_unref(job->link);
    g_clear_pointer(&job->listing, g_ptr_array_unref);
    g_free(job->project);
    g_string_free(job->script, true);
    g_string_free(job->cmake, true);
    fd_close(&job->workspace);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Job, job_clear)

static bool make_folders(Job *job, GError **error)
{
    job->workspace = fs_open_folder(AT_FDCWD, job->task->workspace, error);
    for (size_t i = 0; job->workspace >= 0 && i < G_N_ELEMENTS(folders); i++) {
        if (mkdirat(job->workspace, folders[i].name, 0755) < 0)
            return fail_errno(error, "cannot make a workspace");
        if (!sandbox_give(job->workspace, folders[i].name, error))
            return false;
    }
    return job->workspace >= 0;
}

static bool read_request(Job *job, GError **error)
{
    job->request = shape_decode(&request_shape, job->task->request ? job->task->request : json_null(), error);
    job->settings = job->request ? job_settings_decode(job->request->settings, job->target->default_arch, error) : NULL;
    if (!job->settings)
        return false;
    g_autoptr(json_t) needs = toolchain_test_needs(job->request->settings);
    job->has_hardware = toolchain_can_test(job->toolchain->description, needs);
    job->debug = g_strcmp0(job->settings->build_type, "debug") == 0;
    job->subdir = survey_subdir(job->request->settings);
    job->project = path_join(LAYOUT_SRC, job->subdir);
    return true;
}

static bool prepare(Job *job, GError **error)
{
    g_autoptr(BlobHold) hold = blob_cache_hold(job->task->worker->blobs);
    if (!checkout_tree(job, error))
        return false;
    const TreeEntry *start = tree_entries_find(job->listing, job->subdir);
    if (*job->subdir && (!start || start->kind != TREE_FOLDER))
        return fail(error, FARM_ERROR_INVALID, "subdir: the project has no folder '%s'", job->subdir);
    job->recipe = survey_recipe(job->listing, job->request->settings);
    return environment_set_up(job, error) && script_write(job, error);
}

static void pass_to_log(int stream G_GNUC_UNUSED, const char *data, size_t size, void *lease)
{
    lease_log(lease, data, size);
}

static int open_jobs_file(const char *path, struct stat *status, const void *job)
{
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        const char *rest = path_below(path, folders[i].mount);
        g_autofree char *inside = rest ? path_join(folders[i].name, rest) : NULL;
        if (inside)
            return fs_open_file_inside(((const Job *)job)->workspace, inside, status, NULL);
    }
    return -1;
}

/* Sets `*failed_fetch` as proxy_report() gives it. */
static bool run(const Job *job, Outcome *outcome, json_t *result, GError **failed_fetch, GError **error)
{
    auto_fd int plan = fs_open_folder(job->workspace, "plan", error);
    g_autoptr(Gateway) gateway =
        plan < 0 ? NULL : gateway_open(job->task, plan, &(JobFiles){job->listing, open_jobs_file, job}, error);
    if (!gateway)
        return false;
    g_autoptr(Sandbox) sandbox = sandbox_new(job->toolchain->hidden);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *source = path_join(job->task->workspace, folders[i].name);
        sandbox_bind(sandbox, source, folders[i].mount, folders[i].writable);
    }
    sandbox_bind(sandbox, job->task->worker->launcher, LAYOUT_LAUNCHER, false);
    toolchain_mount(job->toolchain, sandbox);
    if (job->settings->test)
        toolchain_show_devices(job->toolchain, sandbox);
    Lease *lease = job->task->lease;
    Command command = {WORDS("/bin/bash", LAYOUT_PLAN "/job.sh"),
                       job->project,
                       task_limits(job->task, job->settings->memory, job->settings->timeout),
                       lease->lost,
                       pass_to_log,
                       lease,
                       STDERR_MERGED};
    g_autoptr(Proxy) proxy = proxy_open(job, sandbox, &command, error);
    if (!proxy)
        return false;
    environment_apply(job, sandbox);
    bool ran = sandbox_run(sandbox, &command, outcome, error);
    gateway_report(gateway, result);
    *failed_fetch = proxy_report(proxy, result);
    return ran;
}

static bool build(Job *job, json_t *result, GError **error)
{
    g_auto(Outcome) outcome = {0};
    g_autoptr(GError) failed_fetch = NULL;
    if (!read_request(job, error) || !make_folders(job, error) || !prepare(job, error) ||
        !run(job, &outcome, result, &failed_fetch, error))
        return false;
    if (outcome.status != 0 && error_is(failed_fetch, FARM_ERROR_SYSTEM))
        return fail_with(error, &failed_fetch);
    json_object_set_new(result, "exit_status", json_integer(outcome.status));
    g_autofree char *stage = script_last_stage(job);
    if (job->settings->test) {
        const char *verdict = !g_str_equal(stage, "test") ? "not run" : outcome.status ? "failed" : "passed";
        json_object_update_new(result, json_pack("{ss sb}", "test", verdict, "had_hardware", job->has_hardware));
    }
    if (outcome.limit || outcome.status != 0)
        outputs_salvage(job, stage, result);
    if (outcome.limit)
        return fail(error, FARM_ERROR_INVALID, "the job was stopped: %s", outcome.limit);
    if (outcome.status != 0)
        return fail(error, FARM_ERROR_INVALID, "the %s stage ended with status %d%s%s", stage, outcome.status,
                    failed_fetch ? "; " : "", failed_fetch ? failed_fetch->message : "");
    return outputs_collect(job, result, error);
}

json_t *job_execute(const Task *task, GError **error)
{
    g_auto(Job) job = {task,
                       task->toolchain,
                       task->toolchain->site->target,
                       traits_of(toolchain_variable(task->toolchain, "CC")),
                       .workspace = -1,
                       .variables = shape_map_new(),
                       .defines = text_list_new(),
                       .includes = text_list_new(),
                       .link = text_list_new(),
                       .script = g_string_new(NULL),
                       .cmake = g_string_new(NULL)};
    g_autoptr(json_t) result = json_pack("{ss}", "state", "succeeded");
    g_autoptr(GError) cause = NULL;
    if (build(&job, result, &cause))
        return g_steal_pointer(&result);
    if (!error_is(cause, FARM_ERROR_INVALID) && !error_is(cause, FARM_ERROR_TOO_LARGE))
        return fail_with_null(error, &cause);
    json_object_set_new(result, "state", json_string("failed"));
    json_object_set_new(result, "message", json_from_bytes(cause->message));
    return g_steal_pointer(&result);
}
