#include "client/cache/restore_files.h"

#include "client/cache/sparse.h"
#include "common/base/path.h"
#include "common/content/temp_file.h"

#include <errno.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

/* A place where a chunk is lacking. */
typedef struct Gap {
    const ArchiveItem *file;
    int64_t offset;
    FilePart chunk;
    atomic_bool is_filled;
    struct Gap *next; /* another place for the same chunk */
} Gap;

struct RestoreFiles {
    int folder;
    bool was_begun;
    bool hands_down;
    atomic_bool has_failed;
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

RestoreFiles *restore_files_open(int parent, GError **error)
{
    bool was_begun = mkdirat(parent, "files", 0700) < 0;
    if (was_begun && errno != EEXIST)
        return fail_errno_null(error, "cannot create a folder to put the files together in");
    int folder = fs_open_folder(parent, "files", error);
    if (folder < 0)
        return NULL;
    RestoreFiles *files = g_new(RestoreFiles, 1);
    *files = (RestoreFiles){folder, was_begun, hands_down(folder),
                            .gaps = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, free_gaps)};
    return files;
}

void restore_files_free(RestoreFiles *files)
{
    fd_close(&files->folder);
    g_hash_table_unref(files->gaps);
    g_free(files);
}

bool restore_files_has_failed(const RestoreFiles *files)
{
    return files->has_failed;
}

static bool note_outcome(RestoreFiles *files, bool succeeded)
{
    if (!succeeded)
        files->has_failed = true;
    return succeeded;
}

static Digest name_of(const ArchiveItem *file)
{
    return digest_of(file->path, strlen(file->path));
}

static int open_unfinished(const RestoreFiles *files, const ArchiveItem *file, int flags, GError **error)
{
    int fd = openat(files->folder, name_of(file).hex, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        fail_errno(error, "cannot put '%s' together", file->path);
    return fd;
}

static bool holds(int fd, int64_t offset, const FilePart *chunk)
{
    g_autofree uint8_t *data = g_malloc(chunk->size);
    return pread(fd, data, chunk->size, offset) == chunk->size &&
           g_str_equal(digest_of(data, chunk->size).hex, chunk->digest.hex);
}

static void add_gap(RestoreFiles *files, const ArchiveItem *file, int64_t offset, FilePart chunk)
{
    Gap *first = g_hash_table_lookup(files->gaps, chunk.digest.hex), *gap = g_new(Gap, 1);
    *gap = (Gap){file, offset, chunk, .next = first ? first->next : NULL};
    if (first)
        first->next = gap;
    else
        g_hash_table_insert(files->gaps, gap->chunk.digest.hex, gap);
}

/* A file is created once only: here, or with its only chunk. So one that is removed meanwhile cannot come back with
 * holes. */
static bool comes_with_its_chunk(const ArchiveItem *file)
{
    return file->chunk_count == 1 && !file->is_sparse;
}

static bool add_file(RestoreFiles *files, const ArchiveItem *file, GError **error)
{
    bool was_begun = files->was_begun && fchmodat(files->folder, name_of(file).hex, 0600, 0) == 0;
    auto_fd int fd = -1;
    if ((was_begun || !comes_with_its_chunk(file)) && (fd = open_unfinished(files, file, O_RDWR | O_CREAT, error)) < 0)
        return false;
    if ((was_begun || file->is_sparse) && ftruncate(fd, file->size) < 0)
        return fail_errno(error, "cannot write '%s'", file->path);
    FilePart chunk;
    int64_t offset = 0;
    for (size_t i = 0; i < file->chunk_count; i++, offset += chunk.size) {
        chunk = archive_item_chunk(file, i);
        bool is_hole = archive_is_hole(&chunk);
        if (was_begun && !is_hole && holds(fd, offset, &chunk))
            continue;
        /* Zeros are not written, so nothing else may be left in their place. */
        if (was_begun && file->is_sparse &&
            fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, chunk.size) < 0)
            return fail_errno(error, "cannot write '%s'", file->path);
        if (!is_hole)
            add_gap(files, file, offset, chunk);
    }
    return true;
}

bool restore_files_add(RestoreFiles *files, const ArchiveItem *file, GError **error)
{
    return note_outcome(files, add_file(files, file, error));
}

bool restore_files_lacks(const RestoreFiles *files, const char *digest)
{
    const Gap *gap = g_hash_table_lookup(files->gaps, digest);
    return gap && !gap->is_filled;
}

static bool fill_gap(const RestoreFiles *files, const Gap *gap, const Chunk *chunk, GError **error)
{
    const ArchiveItem *file = gap->file;
    auto_fd int fd = open_unfinished(files, file, O_WRONLY | (comes_with_its_chunk(file) ? O_CREAT : 0), error);
    if (fd < 0 || !(file->is_sparse ? sparse_write : sparse_write_all)(fd, chunk->data, chunk->size, gap->offset,
                                                                       file->path, error))
        return false;
    /* NFS reports a full disk only on close. */
    return close(g_steal_fd(&fd)) == 0 || fail_errno(error, "cannot write '%s'", file->path);
}

bool restore_files_fill(RestoreFiles *files, const Chunk *chunk, GError **error)
{
    Gap *first = g_hash_table_lookup(files->gaps, chunk->digest.hex);
    if (!first || first->is_filled)
        return true;
    for (const Gap *gap = first; gap; gap = gap->next) {
        if (chunk->size != gap->chunk.size)
            return fail(error, FARM_ERROR_FORBIDDEN, "refusing an entry that gives '%s' a wrong size", gap->file->path);
        if (!note_outcome(files, fill_gap(files, gap, chunk, error)))
            return false;
    }
    first->is_filled = true;
    return true;
}

static bool finish(int fd, const ArchiveItem *file, mode_t mode, ino_t *inode, GError **error)
{
    struct stat status;
    if (!fs_set_mode_and_time(fd, mode, file->modified, file->path, error))
        return false;
    *inode = fstat(fd, &status) == 0 ? status.st_ino : 0;
    return true;
}

bool restore_files_deliver(RestoreFiles *files, const ArchiveItem *file, mode_t mode, int parent, ino_t *inode,
                           GError **error)
{
    auto_fd int fd = open_unfinished(files, file, O_RDONLY, error);
    if (!note_outcome(files, fd >= 0))
        return false;
    Digest name = name_of(file);
    if (!files->hands_down && !hands_down(parent)) {
        if (!note_outcome(files, finish(fd, file, mode, inode, error)))
            return false;
        if (renameat(files->folder, name.hex, parent, path_name(file->path)) == 0)
            return true;
        note_outcome(files, errno != ENOENT);
        if (errno != EXDEV)
            return fail_errno(error, "cannot write '%s'", file->path);
    }
    g_autoptr(TempFile) copy = temp_file_new_unnamed(parent, 0600, error);
    unlinkat(files->folder, name.hex, 0);
    return copy && sparse_copy(fd, temp_file_fd(copy), file->path, error) &&
           finish(temp_file_fd(copy), file, mode, inode, error) &&
           temp_file_commit(copy, parent, path_name(file->path), error);
}
