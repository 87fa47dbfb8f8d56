#include "workers/slot.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/project/environment.h"
#include "workers/observed/machine.h"
#include "workers/sandbox/usage.h"
#include "workers/stages/stages.h"
#include "workers/unit/unit.h"
#include "workers/unit/warm_sandbox.h"

#include <stdatomic.h>
#include <string.h>

/* The farm may be restarting. A lease that is lost meanwhile ends the wait. */
#define PATIENCE_SECONDS 900

#define LEAST_FREE_SPACE MIB

typedef struct {
    const char *name;
    Executor execute;
    bool warms_sandboxes;
    bool serves_jobs; /* so it goes on during a drain */
} Kind;

/* Each kind has slots of its own, so a job that waits for its units never keeps them from running. */
static const Kind kinds[] = {{"job", job_execute, false, false}, {"unit", unit_execute, true, true}};

typedef struct {
    GAsyncQueue *ended; /* the threads of slots */
    atomic_int running;
} Slots;

typedef struct {
    Slots *all;
    const Worker *worker;
    Leases *leases;
    const Kind *kind;
    atomic_bool is_lent; /* another has taken its place, and it ends with its task */
} Slot;

static void *run_slot(void *data);

static void start_slot(Slots *all, const Worker *worker, Leases *leases, const Kind *kind)
{
    Slot *slot = g_new(Slot, 1);
    *slot = (Slot){all, worker, leases, kind};
    all->running++;
    g_thread_new("slot", run_slot, slot);
}

static void lend(void *data)
{
    Slot *slot = data;
    if (!atomic_exchange(&slot->is_lent, true))
        start_slot(slot->all, slot->worker, slot->leases, slot->kind);
}

static json_t *execute_with(const Slot *slot, Task *task, GError **error)
{
    if (mkdir(task->workspace, 0755) < 0)
        return fail_errno_null(error, "cannot make a workspace");
    json_t *result = slot->kind->execute(task, error);
    json_t *toolchain = toolchain_summary(task->toolchain);
    /* The job may have seen files from after the change. No worker has this stamp, so only its footprint can tell. */
    if (json_object_get(result, "footprint") && machine_has_changed(task))
        json_object_set_new(toolchain, "stamp", json_string(digest_of("", 0).hex));
    json_object_set_new(result, "toolchain", toolchain);
    return result;
}

static json_t *execute_on_host(const Slot *slot, Task *task, GError **error)
{
    const char *selector = task->lease->grant->toolchain;
    g_autoptr(Inventory) inventory = toolbox_current(slot->worker->toolbox);
    task->toolchain = inventory_find(inventory, selector);
    if (!task->toolchain)
        return fail_null(error, FARM_ERROR_NO_TOOLCHAIN, "%s is no longer there", selector);
    return execute_with(slot, task, error);
}

/* Another worker would find the same fault in an environment. */
static json_t *execute_in_environment(const Slot *slot, Task *task, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(Root) root = roots_acquire(task, &cause);
    task->toolchain = root ? root_toolchain(root, task->request, &cause) : NULL;
    return task->toolchain ? execute_with(slot, task, error) : task_failure(&cause, error);
}

static json_t *execute(const Slot *slot, Task *task, GError **error)
{
    if (g_strcmp0(json_text(task->request, "environment"), ENVIRONMENT_BARE) == 0 &&
        slot->kind->execute == unit_execute) {
        task->toolchain = toolchain_bare();
        return execute_with(slot, task, error);
    }
    return (json_object_get(task->request, "environment") ? execute_in_environment : execute_on_host)(slot, task,
                                                                                                      error);
}

/* The heartbeat that carries the log line also tells the farm how much the others have by now. */
static json_t *describe_crowding(const Task *task)
{
    const MemoryClaim *claim = &task->lease->memory;
    g_autofree char *had = g_format_size_full((uint64_t)claim->peak, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *all = g_format_size_full((uint64_t)task->worker->memory, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *message =
        g_strdup_printf("it was stopped at %s of memory, on a worker whose --memory is %s", had, all);
    g_autofree char *line = g_strdup_printf("\naccelfarm: %s\n", message);
    lease_log(task->lease, line, strlen(line));
    return json_pack("{ss ss sI sb}", "state", "crowded", "message", message, "peak_memory", (json_int_t)claim->peak,
                     "alone", claim->crowding == CROWDING_ALONE);
}

/* Gives the slot's next lease, if the farm had one at hand. */
static Lease *serve(Slot *slot, Api *api, Lease *lease, WarmSandbox *warm)
{
    g_autofree char *name = text_random_hex(8);
    g_autofree char *workspace = g_build_filename(slot->worker->workspaces, name, NULL);
    Task task = {slot->worker, api, lease, lease->grant->request, NULL, workspace, warm, lend, slot};
    lease->memory.guard = slot->worker->guard;
    lease->memory.is_job = slot->kind->execute == job_execute;
    g_autoptr(GError) error = NULL;
    api_set_cancel(api, lease->lost);
    api_set_patience(api, PATIENCE_SECONDS);

    Lease *next = NULL;
    g_autoptr(json_t) result = execute(slot, &task, &error);
    if (!result && lease->memory.crowding) {
        g_clear_error(&error);
        result = describe_crowding(&task);
    }
    if (result)
        lease_finish(lease, api, json_text(result, "state"), json_text(result, "message"), result,
                     slot->is_lent ? NULL : &next, &error);
    if (error && !latch_is_set(lease->lost) && !error_is(error, FARM_ERROR_GONE)) {
        g_warning("%s", error->message);
        /* The next attempt may run here too, and needs the room. */
        fs_remove(AT_FDCWD, workspace, NULL);
        lease_finish(lease, api, "error", error->message, NULL, NULL, NULL);
    }

    api_set_cancel(api, slot->leases->stop);
    api_set_patience(api, 0);
    g_clear_error(&error);
    if (!fs_remove(AT_FDCWD, workspace, &error))
        g_warning("%s", error->message);
    return next;
}

/* A worker with a full disk would fail at once, and so use up every action's attempts before another worker got one.
 * False if `end` was set meanwhile. */
static bool await_room(const Worker *worker, const Latch *end, const Latch *stop)
{
    for (bool told = false; usage_free_space(worker->workspaces) < LEAST_FREE_SPACE; told = true) {
        if (!told)
            g_warning("the disk of '%s' is full; a slot takes no work until there is room", worker->workspaces);
        if (latch_wait(end, 250) || latch_is_set(stop))
            return false;
    }
    return true;
}

static void serve_leases(Slot *slot)
{
    const Worker *worker = slot->worker;
    const Latch *stop = slot->leases->stop;
    g_autoptr(Api) api = api_new(worker->config, stop);
    g_autoptr(WarmSandbox) warm = NULL;
    g_autoptr(Lease) next = NULL;
    const Latch *end = slot->kind->serves_jobs ? stop : slot->leases->drain;
    while (!latch_is_set(stop) && !slot->is_lent && (next || !latch_is_set(end))) {
        /* The session reports trouble with the farm, and mends the registration. */
        g_autoptr(GError) error = NULL;
        if (!next && !await_room(worker, end, stop))
            break;
        g_autoptr(Lease) lease =
            next ? g_steal_pointer(&next) : lease_take(slot->leases, api, slot->kind->name, &error);
        if (lease)
            next = serve(slot, api, lease, warm);
        else if (error)
            latch_wait(stop, 500);
        /* A slot that got no work for a whole poll keeps no warm sandbox. */
        g_clear_pointer(&warm, warm_sandbox_free);
        if (lease && slot->kind->warms_sandboxes && !slot->is_lent && !latch_is_set(stop))
            warm = warm_sandbox_start(worker, lease->grant);
    }
}

static void *run_slot(void *data)
{
    g_autofree Slot *slot = data;
    serve_leases(slot);
    g_async_queue_push(slot->all->ended, g_thread_self());
    return NULL;
}

void slots_run(const Worker *worker, Leases *leases, int count)
{
    g_autoptr(GAsyncQueue) ended = g_async_queue_new();
    Slots all = {ended};
    for (size_t i = 0; i < (size_t)count * G_N_ELEMENTS(kinds); i++)
        start_slot(&all, worker, leases, &kinds[i % G_N_ELEMENTS(kinds)]);
    for (; all.running > 0; all.running--)
        g_thread_join(g_async_queue_pop(ended));
}
