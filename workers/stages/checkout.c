#include "common/base/fs.h"
#include "common/base/parallel_for.h"
#include "common/base/path.h"
#include "common/project/footprint.h"
#include "workers/stages/stages.h"

#include <string.h>
#include <unistd.h>

#define FILES_PER_THREAD 64

typedef struct {
    const Task *task;
    int root;
    GPtrArray *files;  /* of TreeEntry */
    bool *are_outputs; /* for each of those */
    _Atomic int64_t bytes;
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

/* `copies` says how often each digest has come before. */
static time_t time_for(const TreeEntry *entry, bool is_output, GHashTable *copies)
{
    /* Older than every source, so that make builds it again. */
    if (is_output)
        return JOB_EPOCH - 86400;
    /* A later time on one of these would make automake's rules run again. */
    if (g_strv_contains(WORDS(".am", ".ac", ".in", ".m4"), path_extension(entry->path)))
        return JOB_EPOCH;
    /* gcc takes two "#pragma once" headers of equal content and time for one file. */
    unsigned earlier = GPOINTER_TO_UINT(g_hash_table_lookup(copies, entry->digest.hex));
    g_hash_table_insert(copies, (char *)entry->digest.hex, GUINT_TO_POINTER(earlier + 1));
    return JOB_EPOCH + earlier;
}

static bool write_file(unsigned index, void *context, GError **error)
{
    Checkout *checkout = context;
    const TreeEntry *entry = checkout->files->pdata[index];
    const Worker *worker = checkout->task->worker;
    checkout->bytes += store_size(worker->store, &entry->digest);
    if (checkout->bytes > worker->max_disk)
        return fail(error, FARM_ERROR_TOO_LARGE,
                    "the source alone passes the job's disk limit; the worker's --max-disk raises it");
    auto_fd int fd = openat(checkout->root, entry->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                            entry->kind == TREE_EXECUTABLE ? 0755 : 0644);
    if (fd < 0)
        return fail_errno(error, "cannot write '%s'", entry->path);
    if (!store_copy_to(worker->store, &entry->digest, fd, entry->path, error) || !sandbox_give(fd, "", error))
        return false;
    checkout->are_outputs[index] = is_build_output(fd, entry->path);
    if (entry->kind == TREE_EXECUTABLE)
        fs_close_program(&fd);
    return true;
}

/* Files are written side by side, and then dated in the listing's order. */
static bool write_files(Checkout *checkout, GError **error)
{
    const GPtrArray *files = checkout->files;
    g_autofree bool *are_outputs = checkout->are_outputs = g_new0(bool, files->len);
    if (!parallel_for(files->len, 1 + files->len / FILES_PER_THREAD, write_file, checkout, error))
        return false;
    g_autoptr(GHashTable) copies = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (const TreeEntry, entry, files) {
        struct timespec time = {time_for(entry, are_outputs[entry_index], copies), 0};
        if (utimensat(checkout->root, entry->path, (struct timespec[]){time, time}, AT_SYMLINK_NOFOLLOW) < 0)
            return fail_errno(error, "cannot date '%s'", entry->path);
    }
    return true;
}

/* A listing names each folder before what it holds, and no name twice. So no path here leads through a link. */
static bool write_entry(Checkout *checkout, const TreeEntry *entry, GError **error)
{
    if (g_str_equal(path_name(entry->path), ".git"))
        return fail(error, FARM_ERROR_INVALID, "the source holds '%s'; leave it out, and set 'commit_info'",
                    entry->path);
    if (tree_entry_is_file(entry)) {
        g_ptr_array_add(checkout->files, (TreeEntry *)entry);
        return true;
    }
    if ((entry->target ? symlinkat(entry->target, checkout->root, entry->path)
                       : mkdirat(checkout->root, entry->path, 0755)) < 0)
        return fail_errno(error, "cannot write '%s'", entry->path);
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
    g_autoptr(GPtrArray) files = g_ptr_array_new();
    Checkout checkout = {task, folder, files};
    list_each (const TreeEntry, entry, job->listing)
        if (!footprint_leaves_out(entry, job->request->settings) && !write_entry(&checkout, entry, error))
            return false;
    if (!write_files(&checkout, error))
        return false;

    const struct timespec times[] = {{JOB_EPOCH, 0}, {JOB_EPOCH, 0}};
    list_each (const TreeEntry, entry, job->listing)
        if (!tree_entry_is_file(entry))
            utimensat(folder, entry->path, times, AT_SYMLINK_NOFOLLOW);
    futimens(folder, times);
    return true;
}
