#include "server/upkeep/mirrors.h"

#include "common/digest.h"
#include "common/fs.h"
#include "common/path.h"
#include "common/text.h"

#include <stdio.h>

/* Longer than --git-timeout can be. */
#define LONGEST_USE (2 * G_TIME_SPAN_HOUR)

typedef struct {
    const char *name;
    int64_t used_at;
} Use;

static int newest_first(const void *a, const void *b)
{
    int64_t left = ((const Use *)a)->used_at, right = ((const Use *)b)->used_at;
    return (left < right) - (left > right);
}

void mirrors_trim(const char *folder, int64_t now, int64_t max_age, int64_t max_size)
{
    auto_fd int at = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = at < 0 ? NULL : fs_list(at, folder, NULL);
    g_autoptr(GArray) uses = g_array_new(false, false, sizeof(Use));
    strv_each (name, names ? names->pdata : NULL) {
        struct stat status;
        if (digest_parse(name, &(Digest){0}) && fstatat(at, name, &status, 0) == 0)
            g_array_append_vals(uses, &(Use){name, status.st_mtime * G_USEC_PER_SEC}, 1);
    }
    g_array_sort(uses, newest_first);
    int64_t total = 0;
    for (unsigned i = 0; i < uses->len; i++) {
        const Use *use = &g_array_index(uses, Use, i);
        g_autofree char *path = path_join(folder, use->name);
        total += fs_measure(path, max_size);
        int64_t age = now - use->used_at;
        /* Renaming first means that a request finds all of a mirror or none of it. */
        if ((age > max_age || (total > max_size && age > LONGEST_USE)) && fs_remove(at, "outgoing", NULL) &&
            renameat(at, use->name, at, "outgoing") == 0)
            fs_remove(at, "outgoing", NULL);
    }
}
