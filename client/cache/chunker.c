#include "client/cache/chunker.h"

#include <string.h>
#include <unistd.h>

#define MIN_CHUNK_SIZE (256 * KIB)
/* A cut falls where this many of the rolling hash's top bits are zero: on average 512 KiB past the minimum. */
#define CUT_BITS 19

struct Chunker {
    uint64_t gear[256];
    uint8_t buffer[2 * MAX_CHUNK_SIZE];
};

Chunker *chunker_new(void)
{
    Chunker *chunker = g_new(Chunker, 1);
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

bool chunker_cut(Chunker *chunker, int fd, const char *name, ChunkVisit *visit, void *context, GError **error)
{
    int64_t offset = 0;
    size_t start = 0, held = 0;
    for (bool ended = false; !ended || held > 0;) {
        if (!ended && held < MAX_CHUNK_SIZE) {
            memmove(chunker->buffer, chunker->buffer + start, held);
            start = 0;
            ssize_t got = pread(fd, chunker->buffer + held, sizeof chunker->buffer - held, offset + (int64_t)held);
            if (got < 0)
                return fail_errno(error, "cannot read '%s'", name);
            held += (size_t)got;
            ended = got == 0;
            continue;
        }
        const uint8_t *data = chunker->buffer + start;
        size_t size = find_cut(chunker, data, held);
        if (!visit(&(Chunk){digest_of(data, size), offset, size, data}, context, error))
            return false;
        offset += (int64_t)size;
        start += size;
        held -= size;
    }
    return true;
}
