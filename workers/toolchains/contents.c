#include "workers/toolchains/contents.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

/* About a quarter of a second's reading, where opening a file costs as much as so many bytes. */
#define URGENT_BYTES (256 * MIB)
#define BYTES_PER_OPEN (16 * KIB)
#define READERS 8

typedef struct {
    char *path;
    unsigned index;
    bool trust_ctime;
} Unread;

struct Contents {
    const ReadOptions *options;
    GArray *digests;
    GArray *unread;
    int64_t cost;
};

DigestMemo *contents_open_memo(const char *state)
{
    /* systemd names this folder for a service, whose /var/tmp goes when it stops. */
    const char *given = g_getenv("CACHE_DIRECTORY");
    g_autofree char *folder =
        given ? g_strndup(given, strcspn(given, ":")) : g_strdup_printf("/var/tmp/accelfarm-worker-%u", geteuid());
    mkdir(folder, 0700);
    /* Any user can take a name in /var/tmp, and could then choose the digests. */
    struct stat status;
    bool is_own = lstat(folder, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
                  !(status.st_mode & (S_IWGRP | S_IWOTH)) && access(folder, W_OK) == 0;
    return digest_memo_open(is_own ? folder : state);
}

Contents *contents_new(const ReadOptions *options)
{
    Contents *contents = g_new(Contents, 1);
    *contents =
        (Contents){options, g_array_new(false, false, sizeof(Digest)), g_array_new(false, false, sizeof(Unread))};
    return contents;
}

void contents_free(Contents *contents)
{
    for (unsigned i = 0; i < contents->unread->len; i++)
        g_free(g_array_index(contents->unread, Unread, i).path);
    g_array_unref(contents->unread);
    g_array_unref(contents->digests);
    g_free(contents);
}

void contents_add(Contents *contents, const char *path, const struct stat *status, bool trust_ctime)
{
    FilePart whole = {0};
    if (!trust_ctime || !digest_memo_find_part(contents->options->memo, status, 0, &whole)) {
        Unread unread = {g_strdup(path), contents->digests->len, trust_ctime};
        g_array_append_val(contents->unread, unread);
        contents->cost += status->st_size + BYTES_PER_OPEN;
    }
    g_array_append_val(contents->digests, whole.digest);
}

static bool digest_file(DigestMemo *memo, const Unread *file, Digest *digest)
{
    int64_t started = g_get_real_time();
    struct stat before, after;
    FilePart whole = {0};
    auto_fd int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    *digest = whole.digest;
    /* Then no job can read it either. */
    if (fd < 0)
        return errno == EACCES;
    if (fstat(fd, &before) < 0 || !S_ISREG(before.st_mode))
        return false;
    /* Another worker may be a little ahead. */
    if (file->trust_ctime && digest_memo_find_part(memo, &before, 0, &whole)) {
        *digest = whole.digest;
        return true;
    }
    /* A write through a mapping moves the ctime only if its page was clean. */
    sync_file_range(fd, 0, 0, SYNC_FILE_RANGE_WAIT_BEFORE | SYNC_FILE_RANGE_WRITE);
    if (!digest_of_fd(fd, file->path, digest, NULL) || fstat(fd, &after) < 0 || !fs_is_unchanged(&before, &after))
        return false;
    whole.digest = *digest;
    g_autoptr(GArray) parts = g_array_append_vals(g_array_new(false, false, sizeof whole), &whole, 1);
    digest_memo_keep_parts(memo, &before, started, parts);
    return true;
}

static Digest unrepeatable(void)
{
    g_autofree char *random = text_random_hex(DIGEST_BYTES);
    return digest_of(random, strlen(random));
}

static void read_file(void *item, void *data)
{
    const Unread *file = item;
    const Contents *contents = data;
    Digest *digest = &g_array_index(contents->digests, Digest, file->index);
    if (latch_is_set(contents->options->cancel) || !digest_file(contents->options->memo, file, digest))
        *digest = unrepeatable();
}

bool contents_finish(Contents *contents, const char *root, Digest *digest)
{
    if (contents->cost > URGENT_BYTES && contents->options->is_urgent) {
        *digest = unrepeatable();
        return false;
    }
    if (contents->cost > URGENT_BYTES)
        g_message("reading the %u files of %s that are new to this machine; work waits for that", contents->unread->len,
                  root);
    GThreadPool *readers = g_thread_pool_new(read_file, contents, READERS, false, NULL);
    for (unsigned i = 0; i < contents->unread->len; i++)
        g_thread_pool_push(readers, &g_array_index(contents->unread, Unread, i), NULL);
    g_thread_pool_free(readers, false, true);
    *digest = digest_of(contents->digests->data, contents->digests->len * sizeof(Digest));
    return true;
}
