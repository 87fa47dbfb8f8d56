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
    for (unsigned i = 0; i < listing->len; i++) {
        TreeEntry *entry = listing->pdata[i];
        if (tree_entry_is_file(entry))
            g_hash_table_add(digests, entry->digest.hex);
    }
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

static bool is_input(const Seen *seen)
{
    return seen_is_read(seen->kind) && !seen->toolchain;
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

bool job_blobs_cover(JobBlobs *blobs, const Record *record)
{
    for (unsigned i = 0; i < record->seen->len; i++) {
        const Seen *seen = &g_array_index(record->seen, Seen, i);
        Digest digest;
        g_strlcpy(digest.hex, seen->value, sizeof digest.hex);
        if (!is_input(seen) || job_blobs_has(blobs, digest.hex))
            continue;
        add_file(blobs, seen);
        if (!job_blobs_has(blobs, digest.hex))
            return false;
    }
    g_autoptr(json_t) command = record_command(record);
    return command && (!json_text(command, "stdin") || job_blobs_has(blobs, json_text(command, "stdin")));
}

json_t *job_blobs_paths_in(const JobBlobs *blobs, const Record *record)
{
    json_t *paths = json_array();
    for (unsigned i = 0; i < record->seen->len; i++) {
        const Seen *seen = &g_array_index(record->seen, Seen, i);
        g_autofree char *path = is_input(seen) ? seen_path(seen) : NULL;
        struct stat status;
        auto_fd int fd = path ? blobs->files.open(path, &status, blobs->files.context) : -1;
        if (fd >= 0)
            json_array_append_new(paths, json_from_bytes(path));
    }
    return paths;
}
