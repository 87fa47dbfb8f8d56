#include "client/launcher/stats.h"

#include "common/base/fs.h"

#include <sys/file.h>
#include <unistd.h>

/* The text is padded to one size, because truncating a file makes some file systems flush it. */
#define FILE_SIZE 2048

static json_t *update(const char *folder, const json_t *amounts, bool zero)
{
    g_autofree char *path = g_build_filename(folder, "stats.json", NULL);
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    char text[FILE_SIZE + 1] = "";
    ssize_t size = fd >= 0 && flock(fd, LOCK_EX) == 0 ? pread(fd, text, FILE_SIZE, 0) : 0;
    json_t *counters = json_parse(text, (size_t)MAX(size, 0), path, NULL);
    if (!json_is_object(counters)) {
        json_decref(counters);
        counters = json_object();
    }
    json_each_member (name, amounts)
        json_object_set_new(counters, name, json_integer(json_int(counters, name) + json_int(amounts, name)));

    g_autoptr(json_t) kept =
        zero ? json_pack("{sI}", STATS_CACHE_BYTES, (json_int_t)json_int(counters, STATS_CACHE_BYTES))
             : json_incref(counters);
    g_autofree char *line = json_canonical(kept);
    g_snprintf(text, sizeof text, "%-*s", FILE_SIZE, line);
    if (fd >= 0 && (amounts || zero))
        fs_write_all(fd, text, FILE_SIZE, path, NULL);
    return counters;
}

int64_t stats_add(const char *folder, const char *counter, int64_t amount)
{
    g_autoptr(json_t) amounts = json_pack("{sI}", counter, (json_int_t)amount);
    g_autoptr(json_t) counters = update(folder, amounts, false);
    return json_int(counters, counter);
}

void stats_add_all(const char *folder, const json_t *amounts)
{
    json_decref(update(folder, amounts, false));
}

json_t *stats_read(const char *folder, bool zero)
{
    return update(folder, NULL, zero);
}
