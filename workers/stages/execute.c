#include "common/base/bundle.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/observation.h"
#include "common/project/survey.h"
#include "common/project/toolchain.h"
#include "workers/fetch/proxy.h"
#include "workers/job/parallelism.h"
#include "workers/observed/machine.h"
#include "workers/stages/stages.h"
#include "workers/unit/gateway.h"

/* Raise it with a change that gives jobs other results, and that shows in none of their variables and plan files: one
 * to the sandbox, the wrappers' code, the checkout or what is returned. */
#define SETUP_VERSION "1"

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
    g_hash_table_unref(job->wrappers);
    g_clear_pointer(&job->listing, g_ptr_array_unref);
    g_free(job->project);
    g_string_free(job->script, true);
    g_string_free(job->cmake, true);
    g_clear_pointer(&job->watch, job_watch_free);
    g_clear_pointer(&job->plan, hasher_free);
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
    job->watch = job_watch_new(job->task, job->workspace);
    if (g_str_equal(job->recipe, "sources"))
        job_watch_use(job->watch, USE_SELECTION, "");
    return environment_set_up(job, error) && script_write(job, error);
}

/* Of all that the worker has made for the job. A build must give the same with any parallelism. */
static Digest seal_setup(Job *job)
{
    g_autoptr(Hasher) setup = g_steal_pointer(&job->plan);
    g_autoptr(GPtrArray) names = text_sorted_keys(job->variables);
    hasher_add_text(setup, SETUP_VERSION);
    hasher_add_text(setup, job->toolchain->identity.hex);
    strv_each (name, names->pdata)
        strv_each (part, g_str_equal(name, "ACCELFARM_JOBS") ? NULL : WORDS(name, job_variable(job, name)))
            hasher_add_text(setup, part);
    return hasher_finish(setup);
}

typedef struct {
    const Job *job;
    Observer *observer;
} Running;

static void pass_to_log(int stream G_GNUC_UNUSED, const char *data, size_t size, void *running)
{
    lease_log(((Running *)running)->job->task->lease, data, size);
}

static void observe(int listener, void *context)
{
    Running *running = context;
    running->observer = observer_start(listener, job_watch_note, running->job->watch);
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
    g_autoptr(Sandbox) sandbox = toolchain_sandbox(job->toolchain, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(folders); i++) {
        g_autofree char *source = path_join(job->task->workspace, folders[i].name);
        sandbox_bind(sandbox, source, folders[i].mount, folders[i].writable);
    }
    toolchain_mount(job->toolchain, sandbox);
    const System *system = job->toolchain->site->system;
    g_autofree char *lent = system ? path_join(system->lent, "bin/accelfarm") : NULL;
    sandbox_bind(sandbox, lent ? lent : job->task->worker->launcher, LAYOUT_LAUNCHER, false);
    /* The portable archive lends its ninja to the worker's own system too. */
    g_autofree char *home = system ? NULL : bundle_own_home();
    if (home)
        sandbox_bind(sandbox, home, LAYOUT_LENT, false);
    if (job->settings->test)
        toolchain_show_devices(job->toolchain, sandbox);
    Running running = {job};
    Command command = {WORDS("/bin/bash", LAYOUT_PLAN "/job.sh"),
                       job->project,
                       task_limits(job->task, job->settings->memory, job->settings->timeout),
                       job->task->lease->lost,
                       pass_to_log,
                       &running,
                       STDERR_MERGED,
                       .traps = calls_filter_without_loads(),
                       observe};
    g_autoptr(Parallelism) parallelism = parallelism_open(job, sandbox, &command, error);
    auto_fd int plan = parallelism ? fs_open_folder(job->workspace, "plan", error) : -1;
    GatewayJob served = {job->task,  job->workspace, {job->listing, open_jobs_file, job},
                         job->watch, job->wrappers,  parallelism_follow,
                         parallelism};
    g_autoptr(Gateway) gateway = plan < 0 ? NULL : gateway_open(&served, plan, error);
    g_autoptr(Proxy) proxy = gateway ? proxy_open(job, sandbox, &command, error) : NULL;
    if (!proxy)
        return false;
    environment_apply(job, sandbox);
    bool ran = sandbox_run(sandbox, &command, outcome, error);
    if (!running.observer || !observer_finish(running.observer))
        job_watch_note(&(Access){ACCESS_UNKNOWN}, job->watch);
    gateway_report(gateway, result);
    *failed_fetch = proxy_report(proxy, result);
    return ran;
}

static bool run_and_collect(const Job *job, json_t *result, GError **error)
{
    g_auto(Outcome) outcome = {0};
    g_autoptr(GError) failed_fetch = NULL;
    if (!run(job, &outcome, result, &failed_fetch, error))
        return false;
    if (!job_watch_is_steady(job->watch))
        return machine_fail_changed(job->task, error);
    if (outcome.status != 0 && error_is(failed_fetch, FARM_ERROR_SYSTEM))
        return fail_with(error, &failed_fetch);
    json_object_set_new(result, "exit_status", json_integer(outcome.status));
    g_autofree char *stage = script_last_stage(job);
    if (job->settings->test) {
        const char *verdict = !g_str_equal(stage, "test") ? "not run" : outcome.status ? "failed" : "passed";
        /* For an environment, the farm knows only of the device. */
        bool had_hardware = job->toolchain->site->system ? toolchain_finds_device(job->target) : job->has_hardware;
        json_object_update_new(result, json_pack("{ss sb}", "test", verdict, "had_hardware", had_hardware));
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

static bool build(Job *job, json_t *result, GError **error)
{
    if (!read_request(job, error) || !make_folders(job, error) || !prepare(job, error))
        return false;
    Digest setup = seal_setup(job);
    const char *earlier = job_watch_find_earlier(job->task, &setup);
    if (earlier)
        return json_object_set_new(result, "reused", json_string(earlier)) == 0;
    return run_and_collect(job, result, error) && job_watch_report(job->watch, job->listing, &setup, result, error);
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
                       .wrappers = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, shape_unref),
                       .plan = hasher_new(),
                       .script = g_string_new(NULL),
                       .cmake = g_string_new(NULL)};
    g_autoptr(json_t) result = json_pack("{ss}", "state", "succeeded");
    g_autoptr(GError) cause = NULL;
    if (build(&job, result, &cause))
        return g_steal_pointer(&result);
    return json_object_update_new(result, task_failure(&cause, error)) == 0 ? g_steal_pointer(&result) : NULL;
}
