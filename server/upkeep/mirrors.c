#include "server/upkeep/mirrors.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/digest.h"
#include "server/db/keys.h"
#include "server/sources/mirror.h"
#include "server/store/shares.h"

#include <stdio.h>

/* Longer than --git-timeout can be. */
#define LONGEST_USE (2 * G_TIME_SPAN_HOUR)

typedef struct {
    const char *name;
    char *party;
    int64_t size;
    int64_t used_at;
} Use;

static void use_clear(void *use)
{
    g_free(((Use *)use)->party);
}

static int oldest_first(const void *a, const void *b)
{
    int64_t left = ((const Use *)a)->used_at, right = ((const Use *)b)->used_at;
    return (left > right) - (left < right);
}

static GArray *list_uses(int at, const char *folder, const GPtrArray *names)
{
    GArray *uses = g_array_new(false, false, sizeof(Use));
    g_array_set_clear_func(uses, use_clear);
    strv_each (name, names ? names->pdata : NULL) {
        struct stat status;
        if (!digest_parse(name, &(Digest){0}) || fstatat(at, name, &status, 0) < 0)
            continue;
        g_autofree char *path = path_join(folder, name);
        g_autofree char *label = path_join(path, MIRROR_NAMESPACE);
        g_autofree char *namespace = fs_read_link(AT_FDCWD, label, NULL);
        Use use = {name, shares_party(namespace ? namespace : DEFAULT_NAMESPACE, BUILDS_SCOPE),
                   fs_measure(path, INT64_MAX), status.st_mtime * G_USEC_PER_SEC};
        g_array_append_val(uses, use);
    }
    g_array_sort(uses, oldest_first);
    return uses;
}

static json_t *find_excess(const GArray *uses, int64_t max_size)
{
    g_autoptr(json_t) sizes = json_object();
    for (unsigned i = 0; i < uses->len; i++) {
        const Use *use = &g_array_index(uses, Use, i);
        json_object_set_new(sizes, use->party, json_integer(json_int(sizes, use->party) + use->size));
    }
    g_autoptr(json_t) parties = shares_rows(sizes);
    return shares_excess(parties, max_size);
}

void mirrors_trim(const char *folder, int64_t now, int64_t max_age, int64_t max_size)
{
    auto_fd int at = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = at < 0 ? NULL : fs_list(at, folder, NULL);
    g_autoptr(GArray) uses = list_uses(at, folder, names);
    g_autoptr(json_t) excess = find_excess(uses, max_size);
    for (unsigned i = 0; i < uses->len; i++) {
        const Use *use = &g_array_index(uses, Use, i);
        int64_t age = now - use->used_at, over = json_int(excess, use->party);
        json_object_set_new(excess, use->party, json_integer(over - use->size));
        /* Renaming first means that a request finds all of a mirror or none of it. */
        if ((age > max_age || (over > 0 && age > LONGEST_USE)) && fs_remove(at, "outgoing", NULL) &&
            renameat(at, use->name, at, "outgoing") == 0)
            fs_remove(at, "outgoing", NULL);
    }
}
