#include "client/cache/chunker.h"

#include "common/fs.h"
#include "common/path.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#define MIN_CHUNK_SIZE (256 * KIB)
/* A cut falls where this many of the rolling hash's top bits are zero: on average 512 KiB past the minimum. */
#define CUT_BITS 19

struct Chunker {
    DigestMemo *memo;
    uint64_t gear[256];
};

Chunker *chunker_new(DigestMemo *memo)
{
    Chunker *chunker = g_new(Chunker, 1);
    chunker->memo = memo;
    for (unsigned i = 0; i < G_N_ELEMENTS(chunker->gear); i++) {
        Digest digest = digest_of(&(uint8_t){(uint8_t)i}, 1);
        digest.hex[16] = '\0';
        chunker->gear[i] = g_ascii_strtoull(digest.hex, NULL, 16);
    }
    return chunker;
}

void chunker_free(Chunker *chunker)
{
    g_free(chunker);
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

bool chunker_cut(const Chunker *chunker, int fd, const char *name, ChunkVisit *visit, void *context, GError **error)
{
    const size_t room = 2 * MAX_CHUNK_SIZE;
    g_autofree uint8_t *buffer = g_malloc(room);
    int64_t offset = 0;
    size_t start = 0, held = 0;
    for (bool ended = false; !ended || held > 0;) {
        if (!ended && held < MAX_CHUNK_SIZE) {
            memmove(buffer, buffer + start, held);
            start = 0;
            ssize_t got = pread(fd, buffer + held, room - held, offset + (int64_t)held);
            if (got < 0)
                return fail_errno(error, "cannot read '%s'", name);
            held += (size_t)got;
            ended = got == 0;
            continue;
        }
        const uint8_t *data = buffer + start;
        size_t size = find_cut(chunker, data, held);
        if (!visit(&(Chunk){digest_of(data, size), offset, size, data}, context, error))
            return false;
        offset += (int64_t)size;
        start += size;
        held -= size;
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

GArray *chunker_read(const Chunker *chunker, int parent, const char *path, struct stat *status, GError **error)
{
    g_autoptr(GArray) parts = g_array_new(false, false, sizeof(FilePart));
    int64_t started = g_get_real_time(), size = 0;
    auto_fd int fd = openat(parent, path_name(path), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, status) < 0) {
        fail_errno(error, "cannot read '%s'", path);
        return NULL;
    }
    bool may_remember = !has_writer(fd);
    if (S_ISREG(status->st_mode) && !chunker_cut(chunker, fd, path, add_part, parts, error))
        return NULL;
    for (unsigned i = 0; i < parts->len; i++)
        size += g_array_index(parts, FilePart, i).size;
    struct stat after;
    if (!S_ISREG(status->st_mode) || fstat(fd, &after) < 0 || size != status->st_size ||
        memcmp(&after.st_mtim, &status->st_mtim, sizeof after.st_mtim) != 0) {
        chunker_fail_changed(path, error);
        return NULL;
    }
    if (may_remember && fs_is_unchanged(status, &after))
        digest_memo_keep_parts(chunker->memo, status, started, parts);
    return g_steal_pointer(&parts);
}

bool chunker_fail_changed(const char *path, GError **error)
{
    return fail(error, FARM_ERROR_CONFLICT, "'%s' changed while it was being saved; save it once nothing writes it",
                path);
}
