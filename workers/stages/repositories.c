#include "workers/stages/repositories.h"

#include "common/base/fs.h"
#include "common/base/path.h"

extern const char script_repositories[];

/* `input` is the request or one of its dependencies. */
static bool add(Job *job, const json_t *input, const char *function, GError **error)
{
    Digest digest;
    if (!json_digest(input, "history", &digest, error))
        return false;
    Store *store = job->task->worker->store;
    g_autoptr(GPtrArray) digests = text_list_new();
    text_list_add_once(digests, digest.hex);
    g_autofree char *outside = path_join("plan", digest.hex);
    g_autofree char *inside = path_join(LAYOUT_PLAN, digest.hex);
    auto_fd int fd = openat(job->workspace, outside, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    job_add_command(job, WORDS(function, inside, json_text(input, "git")));
    return (fd >= 0 || fail_errno(error, "cannot write '%s'", inside)) &&
           blob_cache_fetch(job->task->worker->blobs, job->task->api, digests, error) &&
           store_copy_to(store, &digest, fd, inside, error);
}

bool repositories_write(Job *job, GError **error)
{
    const json_t *request = job->task->request, *deps = json_object_get(request, "deps");
    if (!deps && !json_text(request, "history"))
        return true;
    g_string_append(job->script, script_repositories);
    job_add_command(job, WORDS("stage", "git"));
    json_each (dependency, deps)
        if (!add(job, dependency, "offer_repository", error))
            return false;
    return !json_text(request, "history") || add(job, request, "restore_commit", error);
}
