#include "client/cache/chunker.h"

#include "client/cache/sparse.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MIN_CHUNK_SIZE (256 * KIB)
/* A cut falls where this many of the rolling hash's top bits are zero: on average 512 KiB past the minimum. */
#define CUT_BITS 19
#define BUFFER_SIZE ((size_t)(2 * MAX_CHUNK_SIZE))
#define READ_ATTEMPTS 3

Chunker chunker_for(DigestMemo *memo)
{
    Chunker chunker = {memo};
    for (unsigned i = 0; i < G_N_ELEMENTS(chunker.gear); i++) {
        Digest digest = digest_of(&(uint8_t){(uint8_t)i}, 1);
        digest.hex[16] = '\0';
        chunker.gear[i] = g_ascii_strtoull(digest.hex, NULL, 16);
    }
    return chunker;
}

/* Each byte is shifted out of the hash after 64 more, so a cut depends on no others. */
static size_t find_cut(const Chunker *chunker, const uint8_t *data, size_t size)
{
    uint64_t hash = 0;
    size_t end = MIN(size, MAX_CHUNK_SIZE);
    for (size_t i = MIN_CHUNK_SIZE; i < end; i++) {
        hash = (hash << 1) + chunker->gear[data[i]];
        if (hash >> (64 - CUT_BITS) == 0)
            return i + 1;
    }
    return end;
}

typedef struct {
    const Chunker *chunker;
    int fd;
    const char *name;
    ChunkVisit *visit;
    void *context;
    uint8_t *buffer;
} Cutting;

static bool cut_data(const Cutting *cutting, int64_t offset, int64_t end, GError **error)
{
    size_t start = 0, held = 0;
    while (offset < end) {
        int64_t unread = end - offset - (int64_t)held;
        if (unread > 0 && held < MAX_CHUNK_SIZE) {
            memmove(cutting->buffer, cutting->buffer + start, held);
            start = 0;
            ssize_t got =
                pread(cutting->fd, cutting->buffer + held, MIN(BUFFER_SIZE - held, (size_t)unread), end - unread);
            if (got <= 0)
                return got == 0 || fail_errno(error, "cannot read '%s'", cutting->name);
            held += (size_t)got;
            continue;
        }
        const uint8_t *data = cutting->buffer + start;
        size_t size = find_cut(cutting->chunker, data, held);
        if (!cutting->visit(&(Chunk){digest_of(data, size), offset, size, data}, cutting->context, error))
            return false;
        offset += (int64_t)size;
        start += size;
        held -= size;
    }
    return true;
}

static bool cut_hole(const Cutting *cutting, Hole hole, GError **error)
{
    for (int64_t at = hole.start; at < hole.end; at += MAX_HOLE_SIZE) {
        FilePart part = archive_hole((uint32_t)MIN(hole.end - at, MAX_HOLE_SIZE));
        if (!cutting->visit(&(Chunk){part.digest, at, part.size}, cutting->context, error))
            return false;
    }
    return true;
}

bool chunker_cut(const Chunker *chunker, int fd, const struct stat *status, const char *name, ChunkVisit *visit,
                 void *context, GError **error)
{
    g_autofree uint8_t *buffer = g_malloc(MIN(BUFFER_SIZE, (size_t)status->st_size));
    Cutting cutting = {chunker, fd, name, visit, context, buffer};
    for (int64_t at = 0; at < status->st_size;) {
        /* Small holes would make for countless small chunks, so they travel as zeros. The first one is in the index
         * anyway, which tells a restore to turn the file's zeros back into holes. */
        Hole hole = sparse_find_hole(fd, status, at, at == 0 ? 1 : MIN_CHUNK_SIZE);
        if (!cut_data(&cutting, at, hole.start, error) || !cut_hole(&cutting, hole, error))
            return false;
        at = hole.end;
    }
    return true;
}

GArray *chunker_recall(const Chunker *chunker, const struct stat *status)
{
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(FilePart));
    FilePart part;
    int64_t size = 0;
    for (; size < status->st_size && digest_memo_find_part(chunker->memo, status, size, &part); size += part.size)
        g_array_append_val(parts, part);
    return size == status->st_size ? g_steal_pointer(&parts) : NULL;
}

static bool add_part(const Chunk *chunk, void *parts, GError **error G_GNUC_UNUSED)
{
    g_array_append_vals(parts, &(FilePart){chunk->digest, (uint32_t)chunk->size}, 1);
    return true;
}

/* A program that has a file mapped can change it and leave its times as they are. The kernel grants a read lease only
 * where nobody has the file open for writing. */
static bool has_writer(int fd)
{
    /* The signal for a broken lease becomes one that is ignored. */
    fcntl(fd, F_SETSIG, SIGURG);
    bool refused = fcntl(fd, F_SETLEASE, F_RDLCK) < 0 && errno == EAGAIN;
    fcntl(fd, F_SETLEASE, F_UNLCK);
    return refused;
}

static GArray *read_parts(const Chunker *chunker, int fd, const struct stat *status, const char *path, GError **error)
{
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(FilePart));
    return chunker_cut(chunker, fd, status, path, add_part, parts, error) ? g_steal_pointer(&parts) : NULL;
}

bool chunker_parts_equal(const GArray *parts, const GArray *others)
{
    bool same = others && others->len == parts->len;
    for (unsigned i = 0; same && i < parts->len; i++) {
        const FilePart *part = &g_array_index(parts, FilePart, i), *other = &g_array_index(others, FilePart, i);
        same = part->size == other->size && digest_equal(&part->digest, &other->digest);
    }
    return same;
}

static GArray *read_once(const Chunker *chunker, const Root *root, const char *path, struct stat *status,
                         GError **error)
{
    int64_t started = g_get_real_time(), size = 0;
    auto_fd int fd = root_open_file(root, path, status, error);
    bool may_remember = fd >= 0 && !has_writer(fd);
    g_autoptr(GArray) parts = fd < 0 ? NULL : read_parts(chunker, fd, status, path, error);
    if (!parts)
        return NULL;
    for (unsigned i = 0; i < parts->len; i++)
        size += g_array_index(parts, FilePart, i).size;
    struct stat after;
    if (size == status->st_size && fstat(fd, &after) == 0 && fs_is_unchanged(status, &after)) {
        if (may_remember)
            digest_memo_keep_parts(chunker->memo, status, started, parts);
        return g_steal_pointer(&parts);
    }
    /* What reads the same twice was in the file all at once, as is the start of a log that only grows. */
    g_autoptr(GArray) again = size == status->st_size ? read_parts(chunker, fd, status, path, NULL) : NULL;
    if (chunker_parts_equal(parts, again))
        return g_steal_pointer(&parts);
    return fail_null(error, FARM_ERROR_CONFLICT, "'%s' keeps changing", path);
}

GArray *chunker_read(const Chunker *chunker, const Root *root, const char *path, struct stat *status, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        GArray *parts = read_once(chunker, root, path, status, &cause);
        if (parts)
            return parts;
        if (attempt == READ_ATTEMPTS || !error_is(cause, FARM_ERROR_CONFLICT))
            return fail_with_null(error, &cause);
    }
}
