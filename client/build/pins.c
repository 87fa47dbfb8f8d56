#include "client/build/pins.h"

#include "client/cli/cli.h"
#include "common/project/lock.h"

#include <string.h>

bool pins_write(const Project *project, json_t *lock, bool *changed, GError **error)
{
    g_autofree char *text = lock_write(lock);
    g_autoptr(GBytes) bytes = g_bytes_new_static(text, strlen(text));
    if (strlen(text) > MAX_LOCK_SIZE)
        return fail(error, FARM_ERROR_TOO_LARGE,
                    LOCK_NAME " would pass the limit of 16 MiB; list repositories with many refs under 'deps'");
    *changed = !project->lock || !g_bytes_equal(project->lock, bytes);
    int folder = project->snapshot->folder;
    g_autoptr(TempFile) file = *changed ? temp_file_new(folder, 0666, error) : NULL;
    return !*changed || (file && temp_file_write(file, text, strlen(text), error) &&
                         temp_file_commit(file, folder, LOCK_NAME, error));
}

void pins_add_environments(const Project *project, const json_t *jobs)
{
    bool any = false, is_new = false, changed = false;
    json_each (job, jobs)
        any |= json_object_get(job, "environment") != NULL;
    if (!any || !project->snapshot)
        return;
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) lock = project->lock ? lock_read(project->lock, &error) : json_object();
    json_each (job, lock ? jobs : NULL)
        is_new |= lock_add_environment(lock, job);
    if (error || (is_new && !pins_write(project, lock, &changed, &error)))
        cli_warn("the environment is not pinned: %s", error->message);
    else if (changed)
        cli_warn("wrote " LOCK_NAME "; commit it, so that everyone builds in the same environment");
}
