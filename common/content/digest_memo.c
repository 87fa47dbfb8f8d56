#include "common/content/digest_memo.h"

#include "common/base/fs.h"

#include <sodium.h>
#include <stddef.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define PAGES (1U << 15)
#define BUCKETS_PER_PAGE 8
#define WAYS 8
/* Files that were made together have inodes in a row. Keeping them on one page keeps the sparse table small. */
#define INODES_PER_RUN 16
/* In place of the offset that names a part. */
#define WHOLE_FILE (-1)
/* Longer than a tick of any clock that gives fractions of a second. */
#define TICK (G_USEC_PER_SEC / 20)

struct DigestMemo {
    int fd;
    rlim_t room;                /* a write past the limit on a file's size would kill the process */
    _Atomic int64_t settled_at; /* on the monotonic clock */
};

typedef struct {
    uint32_t subject;  /* hash of device, inode and part */
    uint32_t size;     /* of a part */
    uint8_t state[16]; /* hash of those, the size and the times */
    uint8_t digest[DIGEST_BYTES];
    uint64_t checksum;
} Entry;

static const uint8_t hash_key[crypto_shorthash_KEYBYTES] = "accelfarm-memo-1";

static uint64_t short_hash(const void *data, size_t size)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, data, size, hash_key);
    return hash;
}

static Entry entry_for(const struct stat *status, int64_t part)
{
    const int64_t facts[] = {(int64_t)status->st_dev, (int64_t)status->st_ino, part,
                             status->st_size,         status->st_mtim.tv_sec,  status->st_mtim.tv_nsec,
                             status->st_ctim.tv_sec,  status->st_ctim.tv_nsec};
    Entry entry = {.subject = (uint32_t)short_hash(facts, 3 * sizeof *facts)};
    crypto_shorthash_siphashx24(entry.state, (const uint8_t *)facts, sizeof facts, hash_key);
    return entry;
}

static uint64_t entry_checksum(const Entry *entry)
{
    return short_hash(entry, offsetof(Entry, checksum));
}

/* A file changed within one tick of the file system's clock could change again and keep its times. */
static bool is_settled(struct timespec changed, int64_t now)
{
    /* A file's mtime is anything that its owner likes. */
    int64_t seconds = CLAMP(changed.tv_sec, 0, INT64_MAX / G_USEC_PER_SEC - 1);
    return now - (seconds * G_USEC_PER_SEC + changed.tv_nsec / 1000) > (changed.tv_nsec ? TICK : 3 * G_USEC_PER_SEC);
}

DigestMemo *digest_memo_open(const char *folder)
{
    auto_fd int at = fs_make_folder(folder, 0700, NULL);
    struct rlimit file_size = {0};
    getrlimit(RLIMIT_FSIZE, &file_size);
    DigestMemo *memo = g_new(DigestMemo, 1);
    *memo = (DigestMemo){openat(at, "digests", O_RDWR | O_CREAT | O_CLOEXEC, 0600), file_size.rlim_cur};
    return memo;
}

void digest_memo_free(DigestMemo *memo)
{
    fd_close(&memo->fd);
    g_free(memo);
}

static size_t choose_way(const Entry *bucket, const Entry *entry)
{
    for (size_t way = 0; way < WAYS; way++)
        if (bucket[way].subject == entry->subject || bucket[way].subject == 0)
            return way;
    return entry->state[0] % WAYS;
}

/* Where an entry belongs in the table, and what is there now. */
typedef struct {
    Entry entry; /* has its digest and size if `is_known` */
    off_t offset;
    bool is_known;
} Place;

static Place look_up(const DigestMemo *memo, const struct stat *status, int64_t part)
{
    const int64_t run[] = {(int64_t)status->st_dev, (int64_t)status->st_ino / INODES_PER_RUN, part};
    uint64_t index = short_hash(run, sizeof run) % PAGES * BUCKETS_PER_PAGE + status->st_ino % BUCKETS_PER_PAGE;
    Entry entry = entry_for(status, part), bucket[WAYS] = {{0}};
    ssize_t got G_GNUC_UNUSED = pread(memo->fd, bucket, sizeof bucket, (off_t)(index * sizeof bucket));
    size_t way = choose_way(bucket, &entry);
    const Entry *found = &bucket[way];
    bool is_known =
        memcmp(found->state, entry.state, sizeof entry.state) == 0 && found->checksum == entry_checksum(found);
    return (Place){is_known ? *found : entry, (off_t)(index * sizeof bucket + way * sizeof entry), is_known};
}

static void keep(const DigestMemo *memo, Place place, const Digest *digest, uint32_t size)
{
    if ((rlim_t)place.offset + sizeof place.entry > memo->room)
        return;
    text_unhex(digest->hex, place.entry.digest, sizeof place.entry.digest);
    place.entry.size = size;
    place.entry.checksum = entry_checksum(&place.entry);
    ssize_t wrote G_GNUC_UNUSED = pwrite(memo->fd, &place.entry, sizeof place.entry, place.offset);
}

static bool get(DigestMemo *memo, int at, const char *path, int flags, const struct stat *status, Digest *digest,
                GError **error)
{
    Place place = look_up(memo, status, WHOLE_FILE);
    if (place.is_known) {
        *digest = digest_from_raw(place.entry.digest);
        return true;
    }

    int64_t started = g_get_real_time();
    auto_fd int fd = openat(at, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC | flags);
    if (fd < 0)
        return fail_errno(error, "cannot read '%s'", path);
    if (!digest_of_fd(fd, path, digest, error))
        return false;
    struct stat after;
    if (is_settled(status->st_ctim, started) && fstat(fd, &after) == 0 && fs_is_unchanged(status, &after))
        keep(memo, place, digest, 0);
    return true;
}

bool digest_memo_get(DigestMemo *memo, int at, const char *path, const struct stat *status, Digest *digest,
                     GError **error)
{
    return get(memo, at, path, 0, status, digest, error);
}

bool digest_memo_get_inside(DigestMemo *memo, int at, const char *name, const struct stat *status, Digest *digest,
                            GError **error)
{
    return get(memo, at, name, O_NOFOLLOW, status, digest, error);
}

bool digest_memo_find_part(DigestMemo *memo, const struct stat *status, int64_t offset, FilePart *part)
{
    Place place = look_up(memo, status, offset);
    *part = (FilePart){digest_from_raw(place.entry.digest), place.entry.size};
    return place.is_known;
}

static void keep_parts(const DigestMemo *memo, const struct stat *status, const GArray *parts)
{
    int64_t offset = 0;
    array_each (const FilePart, part, parts) {
        keep(memo, look_up(memo, status, offset), &part->digest, part->size);
        offset += part->size;
    }
}

void digest_memo_keep_parts(DigestMemo *memo, const struct stat *status, int64_t known_at, const GArray *parts)
{
    if (is_settled(status->st_ctim, known_at))
        keep_parts(memo, status, parts);
}

void digest_memo_keep_written(DigestMemo *memo, const struct stat *status, const GArray *parts)
{
    if (!status->st_ctim.tv_nsec || !is_settled(status->st_mtim, fs_nanoseconds(status->st_ctim) / 1000))
        return;
    memo->settled_at = g_get_monotonic_time() + TICK;
    keep_parts(memo, status, parts);
}

void digest_memo_settle(const DigestMemo *memo)
{
    int64_t rest = memo->settled_at - g_get_monotonic_time();
    if (rest > 0)
        g_usleep((gulong)rest);
}
