#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/footprint.h"
#include "workers/stages/stages.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    const Task *task;
    int root;
    GHashTable *copies; /* how often each digest has been written */
    int64_t bytes;
} Checkout;

static bool download(GPtrArray *digests, void *context, GError **error)
{
    const Task *task = context;
    return blob_cache_fetch(task->worker->blobs, task->api, digests, error);
}

static bool is_build_output(int fd, const char *path)
{
    char start[8] = "";
    if (pread(fd, start, sizeof start, 0) < 0)
        return false;
    return memcmp(start, "\177ELF", 4) == 0 || memcmp(start, "!<arch>\n", 8) == 0 ||
           g_strv_contains(WORDS(".o", ".a", ".so", ".lo", ".la", ".obj", ".gch", ".pch", ".ptx", ".spv", ".fatbin"),
                           path_extension(path));
}

static time_t time_for(Checkout *checkout, const TreeEntry *entry, int fd)
{
    /* Older than every source, so that make builds it again. */
    if (is_build_output(fd, entry->path))
        return JOB_EPOCH - 86400;
    /* A later time on one of these would make automake's rules run again. */
    if (g_strv_contains(WORDS(".am", ".ac", ".in", ".m4"), path_extension(entry->path)))
        return JOB_EPOCH;
    /* gcc takes two "#pragma once" headers of equal content and time for one file. */
    unsigned earlier = GPOINTER_TO_UINT(g_hash_table_lookup(checkout->copies, entry->digest.hex));
    g_hash_table_insert(checkout->copies, (char *)entry->digest.hex, GUINT_TO_POINTER(earlier + 1));
    return JOB_EPOCH + earlier;
}

static bool write_file(Checkout *checkout, const TreeEntry *entry, GError **error)
{
    const Worker *worker = checkout->task->worker;
    checkout->bytes += store_size(worker->store, &entry->digest);
    if (checkout->bytes > worker->max_disk)
        return fail(error, FARM_ERROR_TOO_LARGE,
                    "the source alone passes the job's disk limit; the worker's --max-disk raises it");
    auto_fd int fd = openat(checkout->root, entry->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                            entry->kind == TREE_EXECUTABLE ? 0755 : 0644);
    if (fd < 0)
        return fail_errno(error, "cannot write '%s'", entry->path);
    if (!store_copy_to(worker->store, &entry->digest, fd, entry->path, error))
        return false;
    struct timespec time = {time_for(checkout, entry, fd), 0};
    if (futimens(fd, (struct timespec[]){time, time}) < 0)
        return fail_errno(error, "cannot date '%s'", entry->path);
    if (entry->kind == TREE_EXECUTABLE)
        fs_close_program(&fd);
    return true;
}

/* A listing names each folder before what it holds, and no name twice. So no path here leads through a link. */
static bool write_entry(Checkout *checkout, const TreeEntry *entry, GError **error)
{
    if (g_str_equal(path_name(entry->path), ".git"))
        return fail(error, FARM_ERROR_INVALID, "the source holds '%s'; leave it out, and set 'commit_info'",
                    entry->path);
    if (tree_entry_is_file(entry)) {
        if (!write_file(checkout, entry, error))
            return false;
    } else if ((entry->target ? symlinkat(entry->target, checkout->root, entry->path)
                              : mkdirat(checkout->root, entry->path, 0755)) < 0) {
        return fail_errno(error, "cannot write '%s'", entry->path);
    }
    return sandbox_give(checkout->root, entry->path, error);
}

bool checkout_tree(Job *job, GError **error)
{
    const Task *task = job->task;
    job->listing = tree_list(task->worker->store, &job->request->tree, download, (void *)task, error);
    g_autoptr(GPtrArray) digests = job->listing ? tree_file_digests(job->listing) : NULL;
    auto_fd int folder =
        digests && download(digests, (void *)task, error) ? fs_open_folder(job->workspace, "src", error) : -1;
    if (folder < 0)
        return false;
    g_autoptr(GHashTable) copies = g_hash_table_new(g_str_hash, g_str_equal);
    Checkout checkout = {task, folder, copies, 0};
    list_each (const TreeEntry, entry, job->listing)
        if (!footprint_leaves_out(entry, job->request->settings) && !write_entry(&checkout, entry, error))
            return false;

    const struct timespec times[] = {{JOB_EPOCH, 0}, {JOB_EPOCH, 0}};
    list_each (const TreeEntry, entry, job->listing)
        if (!tree_entry_is_file(entry))
            utimensat(folder, entry->path, times, AT_SYMLINK_NOFOLLOW);
    futimens(folder, times);
    return true;
}
