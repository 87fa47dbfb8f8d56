#include "workers/unit/job_blobs.h"

#include "common/base/fs.h"
#include "common/content/tree.h"

struct JobBlobs {
    JobFiles files;
    DigestMemo *memo;
    GMutex lock;
    GHashTable *source; /* borrows from the listing; NULL until a compile asks */
    GHashTable *added;
};

JobBlobs *job_blobs_new(const JobFiles *files, DigestMemo *memo)
{
    JobBlobs *blobs = g_new(JobBlobs, 1);
    *blobs = (JobBlobs){*files, memo, .added = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_mutex_init(&blobs->lock);
    return blobs;
}

void job_blobs_free(JobBlobs *blobs)
{
    g_clear_pointer(&blobs->source, g_hash_table_unref);
    g_hash_table_unref(blobs->added);
    g_mutex_clear(&blobs->lock);
    g_free(blobs);
}

static GHashTable *index_source(const GPtrArray *listing)
{
    GHashTable *digests = g_hash_table_new(g_str_hash, g_str_equal);
    list_each (TreeEntry, entry, listing)
        if (tree_entry_is_file(entry))
            g_hash_table_add(digests, entry->digest.hex);
    return digests;
}

bool job_blobs_has(JobBlobs *blobs, const char *digest)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&blobs->lock);
    blobs->source = blobs->source ? blobs->source : index_source(blobs->files.listing);
    return digest && (g_hash_table_contains(blobs->source, digest) || g_hash_table_contains(blobs->added, digest));
}

void job_blobs_add(JobBlobs *blobs, const char *digest)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&blobs->lock);
    g_hash_table_add(blobs->added, g_strdup(digest));
}

static void add_file(JobBlobs *blobs, const Seen *seen)
{
    g_autofree char *path = seen_path(seen);
    struct stat status;
    auto_fd int fd = blobs->files.open(path, &status, blobs->files.context);
    /* By now the job may have put a link at that path. */
    g_autofree char *opened = g_strdup_printf("/proc/self/fd/%d", fd);
    Digest digest;
    if (fd >= 0 && digest_memo_get(blobs->memo, AT_FDCWD, opened, &status, &digest, NULL))
        job_blobs_add(blobs, digest.hex);
}

bool job_blobs_show(JobBlobs *blobs, const Seen *seen, const char *digest)
{
    if (!job_blobs_has(blobs, digest))
        add_file(blobs, seen);
    return job_blobs_has(blobs, digest);
}

bool job_blobs_cover(JobBlobs *blobs, const Record *record)
{
    array_each (const Seen, seen, record->seen) {
        Digest digest;
        g_strlcpy(digest.hex, seen->value, sizeof digest.hex);
        if (seen_is_input(seen) && !job_blobs_show(blobs, seen, digest.hex))
            return false;
    }
    g_autoptr(UnitCommand) command = record_command(record);
    return command && (!*command->input.hex || job_blobs_has(blobs, command->input.hex));
}

GBytes *job_blobs_read(const JobBlobs *blobs, const Seen *seen, int64_t limit)
{
    g_autofree char *path = seen_path(seen);
    struct stat status;
    auto_fd int fd = blobs->files.open(path, &status, blobs->files.context);
    return fd < 0 ? NULL : fs_read_fd(fd, path, limit, NULL);
}

GStrv job_blobs_paths_in(const JobBlobs *blobs, const Record *record)
{
    g_autoptr(GStrvBuilder) paths = g_strv_builder_new();
    array_each (const Seen, seen, record->seen) {
        g_autofree char *path = seen_is_input(seen) ? seen_path(seen) : NULL;
        struct stat status;
        auto_fd int fd = path ? blobs->files.open(path, &status, blobs->files.context) : -1;
        if (fd >= 0)
            g_strv_builder_add(paths, path);
    }
    return g_strv_builder_end(paths);
}
