#include "client/cache/stage.h"

#include "common/fs.h"
#include "common/path.h"
#include "common/temp_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A place where a chunk is lacking. */
typedef struct Gap {
    const Listed *file;
    int64_t offset;
    FilePart chunk;
    atomic_bool is_filled;
    struct Gap *next; /* another place for the same chunk */
} Gap;

struct Stage {
    int folder;
    bool was_begun;
    bool hands_down;
    GHashTable *gaps; /* the first for each digest */
};

/* Whether files get a group or an ACL by being created in this folder. One that is moved there would not. */
static bool hands_down(int folder)
{
    struct stat status;
    auto_fd int readable = fs_open_folder(folder, ".", NULL);
    return fstat(readable, &status) < 0 || (status.st_mode & S_ISGID) ||
           fgetxattr(readable, "system.posix_acl_default", NULL, 0) > 0;
}

static void free_gaps(void *first)
{
    for (Gap *gap = first, *next; gap; gap = next) {
        next = gap->next;
        g_free(gap);
    }
}

Stage *stage_open(int parent, GError **error)
{
    bool was_begun = mkdirat(parent, "files", 0700) < 0;
    if (was_begun && errno != EEXIST) {
        fail_errno(error, "cannot write to the cache folder");
        return NULL;
    }
    int folder = fs_open_folder(parent, "files", error);
    if (folder < 0)
        return NULL;
    Stage *stage = g_new(Stage, 1);
    *stage =
        (Stage){folder, was_begun, hands_down(folder), g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_gaps)};
    return stage;
}

void stage_free(Stage *stage)
{
    fd_close(&stage->folder);
    g_hash_table_unref(stage->gaps);
    g_free(stage);
}

static Digest name_of(const Listed *file)
{
    return digest_of(file->path, strlen(file->path));
}

static int open_staged(const Stage *stage, const Listed *file, int flags, GError **error)
{
    int fd = openat(stage->folder, name_of(file).hex, flags | O_CLOEXEC, 0600);
    if (fd < 0)
        fail_errno(error, "cannot put '%s' together in the cache folder", file->path);
    return fd;
}

static bool holds(int fd, int64_t offset, const FilePart *chunk)
{
    g_autofree uint8_t *data = g_malloc(chunk->size);
    return pread(fd, data, chunk->size, offset) == chunk->size &&
           g_str_equal(digest_of(data, chunk->size).hex, chunk->digest.hex);
}

static void add_gap(Stage *stage, const Listed *file, int64_t offset, FilePart chunk)
{
    Gap *first = g_hash_table_lookup(stage->gaps, chunk.digest.hex), *gap = g_new(Gap, 1);
    *gap = (Gap){file, offset, chunk, .next = first ? first->next : NULL};
    if (first)
        first->next = gap;
    else
        g_hash_table_insert(stage->gaps, gap->chunk.digest.hex, gap);
}

/* A file is created once only: here, or with its only chunk. So one that is removed meanwhile cannot come back with
 * holes. */
bool stage_add(Stage *stage, const Listed *file, GError **error)
{
    bool was_begun = stage->was_begun && fchmodat(stage->folder, name_of(file).hex, 0600, 0) == 0;
    auto_fd int fd = -1;
    if ((was_begun || file->chunk_count != 1) && (fd = open_staged(stage, file, O_RDWR | O_CREAT, error)) < 0)
        return false;
    if (was_begun && ftruncate(fd, file->size) < 0)
        return fail_errno(error, "cannot write '%s'", file->path);
    int64_t offset = 0;
    for (size_t i = 0; i < file->chunk_count; i++) {
        FilePart chunk = listed_chunk(file, i);
        if (!was_begun || !holds(fd, offset, &chunk))
            add_gap(stage, file, offset, chunk);
        offset += chunk.size;
    }
    return true;
}

bool stage_lacks(const Stage *stage, const char *digest)
{
    const Gap *gap = g_hash_table_lookup(stage->gaps, digest);
    return gap && !gap->is_filled;
}

static bool fill_gap(const Stage *stage, const Gap *gap, const Chunk *chunk, GError **error)
{
    const Listed *file = gap->file;
    if (chunk->size != gap->chunk.size)
        return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry that gives '%s' a wrong size", file->path);
    auto_fd int fd = open_staged(stage, file, O_WRONLY | (file->chunk_count == 1 ? O_CREAT : 0), error);
    if (fd < 0)
        return false;
    if (lseek(fd, gap->offset, SEEK_SET) < 0)
        return fail_errno(error, "cannot write '%s'", file->path);
    if (!fs_write_all(fd, chunk->data, chunk->size, file->path, error))
        return false;
    /* NFS reports a full disk only on close. */
    return close(g_steal_fd(&fd)) == 0 || fail_errno(error, "cannot write '%s'", file->path);
}

bool stage_fill(Stage *stage, const Chunk *chunk, GError **error)
{
    Gap *first = g_hash_table_lookup(stage->gaps, chunk->digest.hex);
    if (!first || first->is_filled)
        return true;
    for (const Gap *gap = first; gap; gap = gap->next)
        if (!fill_gap(stage, gap, chunk, error))
            return false;
    first->is_filled = true;
    return true;
}

static bool finish(int fd, const Listed *file, mode_t mode, ino_t *inode, GError **error)
{
    struct stat status;
    if (!fs_set_mode_and_time(fd, mode, file->modified, file->path, error))
        return false;
    *inode = fstat(fd, &status) == 0 ? status.st_ino : 0;
    return true;
}

bool stage_deliver(const Stage *stage, const Listed *file, mode_t mode, int parent, ino_t *inode, GError **error)
{
    auto_fd int fd = open_staged(stage, file, O_RDONLY, error);
    if (fd < 0)
        return false;
    Digest name = name_of(file);
    if (!stage->hands_down && !hands_down(parent)) {
        if (!finish(fd, file, mode, inode, error))
            return false;
        if (renameat(stage->folder, name.hex, parent, path_name(file->path)) == 0)
            return true;
        if (errno != EXDEV)
            return fail_errno(error, "cannot write '%s'", file->path);
    }
    g_autoptr(TempFile) copy = temp_file_new_unnamed(parent, 0600, error);
    unlinkat(stage->folder, name.hex, 0);
    return copy && fs_copy(fd, temp_file_fd(copy), file->path, error) &&
           finish(temp_file_fd(copy), file, mode, inode, error) &&
           temp_file_commit(copy, parent, path_name(file->path), error);
}
