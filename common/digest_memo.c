#include "common/digest_memo.h"

#include "common/fs.h"
#include "common/text.h"

#include <sodium.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#define BUCKETS (1U << 16)
#define WAYS 8

struct DigestMemo {
    int fd;
};

typedef struct {
    uint64_t file;     /* hash of device and inode */
    uint8_t state[16]; /* hash of those, the size and the times */
    uint8_t digest[DIGEST_BYTES];
    uint64_t checksum;
} Record;

static const uint8_t hash_key[crypto_shorthash_KEYBYTES] = "accelfarm-memo-1";

static uint64_t short_hash(const void *data, size_t size)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, data, size, hash_key);
    return hash;
}

static Record record_for(const struct stat *status)
{
    const int64_t facts[] = {(int64_t)status->st_dev, (int64_t)status->st_ino, status->st_size,
                             status->st_mtim.tv_sec,  status->st_mtim.tv_nsec, status->st_ctim.tv_sec,
                             status->st_ctim.tv_nsec};
    Record record = {.file = short_hash(facts, 2 * sizeof *facts)};
    crypto_shorthash_siphashx24(record.state, (const uint8_t *)facts, sizeof facts, hash_key);
    return record;
}

static uint64_t record_checksum(const Record *record)
{
    return short_hash(record, offsetof(Record, checksum));
}

/* A file changed within one tick of the file system's clock could change again and keep its times. */
static bool is_settled(const struct stat *status, int64_t now)
{
    int64_t changed = status->st_ctim.tv_sec * G_USEC_PER_SEC + status->st_ctim.tv_nsec / 1000;
    return now - changed > (status->st_ctim.tv_nsec ? G_USEC_PER_SEC / 20 : 3 * G_USEC_PER_SEC);
}

DigestMemo *digest_memo_open(const char *folder)
{
    auto_fd int at = fs_make_folder(folder, 0700, NULL);
    DigestMemo *memo = g_new(DigestMemo, 1);
    memo->fd = openat(at, "digests", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    return memo;
}

void digest_memo_free(DigestMemo *memo)
{
    fd_close(&memo->fd);
    g_free(memo);
}

static size_t choose_way(const Record *bucket, const Record *record)
{
    for (size_t way = 0; way < WAYS; way++)
        if (bucket[way].file == record->file || bucket[way].file == 0)
            return way;
    return record->state[0] % WAYS;
}

bool digest_memo_get(DigestMemo *memo, int at, const char *path, const struct stat *status, Digest *digest,
                     GError **error)
{
    Record record = record_for(status), bucket[WAYS] = {{0}};
    off_t offset = (off_t)(record.file % BUCKETS * sizeof bucket);
    bool usable = pread(memo->fd, bucket, sizeof bucket, offset) >= 0;
    size_t way = choose_way(bucket, &record);
    const Record *known = &bucket[way];
    if (memcmp(known->state, record.state, sizeof record.state) == 0 && known->checksum == record_checksum(known)) {
        *digest = digest_from_raw(known->digest);
        return true;
    }

    int64_t started = g_get_real_time();
    auto_fd int fd = openat(at, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return fail_errno(error, "cannot read '%s'", path);
    if (!digest_of_fd(fd, path, digest, error))
        return false;

    struct stat after;
    if (usable && is_settled(status, started) && fstat(fd, &after) == 0 &&
        memcmp(record_for(&after).state, record.state, sizeof record.state) == 0) {
        text_unhex(digest->hex, record.digest, sizeof record.digest);
        record.checksum = record_checksum(&record);
        ssize_t wrote G_GNUC_UNUSED = pwrite(memo->fd, &record, sizeof record, offset + (off_t)(way * sizeof record));
    }
    return true;
}
