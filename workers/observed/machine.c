#include "workers/observed/machine.h"

#include "common/base/fs.h"
#include "workers/sandbox/view.h"

/* The kernel dates files by a coarser clock. */
#define CLOCK_TICK_MICROSECONDS 20000

UnitFs *machine_fs_new(const Task *task, GPtrArray *roots, const json_t *inputs, const json_t *times, GError **error)
{
    const System *system = task->toolchain->site->system;
    g_ptr_array_extend_and_steal(roots, toolchain_roots(task->toolchain));
    text_list_extend(roots, system ? NULL : view_top_folders);
    /* bubblewrap follows a link that it is told to mount. */
    MachineView view = {text_list_words(roots),
                        system ? NULL : view_system_roots,
                        task->toolchain->hidden,
                        task->worker->store,
                        task->worker->memo,
                        system ? system->top : NULL,
                        task->toolchain == toolchain_bare()};
    return unit_fs_new(&view, inputs, times, error);
}

bool machine_has_changed(const Task *task)
{
    return !task->toolchain->site->system && !toolbox_still_has(task->worker->toolbox, task->toolchain);
}

/* A name that came or went has changed its folder, and a look-up passes through that. */
bool machine_is_untouched(const UnitFs *fs, const GArray *seen, int64_t since)
{
    array_each (const Seen, entry, seen) {
        struct stat status;
        g_autofree char *path = entry->toolchain && !seen_is_absent(entry->kind) ? seen_path(entry) : NULL;
        if (path && unit_fs_shows(fs, path) && entry->kind != SEEN_ON_PATH &&
            (lstat(path, &status) < 0 || fs_nanoseconds(status.st_ctim) / 1000 > since - CLOCK_TICK_MICROSECONDS))
            return false;
    }
    return true;
}

bool machine_fail_changed(const Task *task, GError **error)
{
    return fail(error, FARM_ERROR_CONFLICT, "files of %s or of the system changed during the build",
                task->toolchain->selector);
}
