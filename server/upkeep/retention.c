#include "server/upkeep/retention.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/db/environments.h"
#include "server/db/keys.h"
#include "server/db/upkeep.h"
#include "server/sources/notes.h"
#include "server/store/shares.h"

#include <stdio.h>

/* Of a mirror: longer than --git-timeout can be. */
#define LONGEST_USE (2 * G_TIME_SPAN_HOUR)

static json_t *find_excess(Db *db, Kept kept, int64_t room, GError **error)
{
    g_autoptr(json_t) total = upkeep_total(db, kept, error);
    if (json_int(total, "size") <= room)
        return total ? json_object() : NULL;
    g_autoptr(json_t) parties = upkeep_by_party(db, kept, error);
    return parties ? shares_excess(parties, room) : NULL;
}

static bool drop_from_page(Db *db, Kept kept, const json_t *page, json_t *excess, GError **error)
{
    g_autoptr(Transaction) transaction = NULL;
    json_each (row, page) {
        const char *party = json_text(row, "party");
        int64_t left = json_int(excess, party) - json_int(row, "size");
        shares_add(excess, party, -json_int(row, "size"));
        if (left >= 0 && !transaction)
            transaction = db_begin(db, error);
        if (left >= 0 && (!transaction || !upkeep_drop(db, kept, json_text(row, "id"), error)))
            return false;
    }
    return !transaction || db_commit(transaction, error);
}

static bool trim(Db *db, Kept kept, int64_t room, GError **error)
{
    g_autoptr(json_t) excess = find_excess(db, kept, room, error);
    for (g_autoptr(json_t) last = NULL; json_object_size(excess) > 0;) {
        g_autoptr(json_t) page = upkeep_after(db, kept, last, error);
        if (json_array_size(page) == 0)
            return page;
        if (!drop_from_page(db, kept, page, excess, error))
            return false;
        json_decref(last);
        last = json_incref(json_array_get(page, json_array_size(page) - 1));
    }
    return excess;
}

bool retention_trim_logs(Db *db, int64_t size, GError **error)
{
    return trim(db, KEPT_LOGS, size, error);
}

bool retention_trim_jobs(Db *db, int64_t before, int64_t most, GError **error)
{
    return trim(db, KEPT_JOBS, most, error) && upkeep_forget_jobs(db, before, error) &&
           environments_forget(db, before, error);
}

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

void retention_trim_mirrors(const char *folder, int64_t now, int64_t max_age, int64_t max_size)
{
    auto_fd int at = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = at < 0 ? NULL : fs_list(at, folder, NULL);
    g_autoptr(GArray) uses = list_uses(at, folder, names);
    g_autoptr(json_t) sizes = json_object();
    for (unsigned i = 0; i < uses->len; i++)
        shares_add(sizes, g_array_index(uses, Use, i).party, g_array_index(uses, Use, i).size);
    g_autoptr(json_t) parties = shares_rows(sizes);
    g_autoptr(json_t) excess = shares_excess(parties, max_size);
    array_each (const Use, use, uses) {
        int64_t age = now - use->used_at, over = json_int(excess, use->party);
        shares_add(excess, use->party, -use->size);
        /* Renaming first means that a request finds all of a mirror or none of it. */
        if ((age > max_age || (over > 0 && age > LONGEST_USE)) && fs_remove(at, "outgoing", NULL) &&
            renameat(at, use->name, at, "outgoing") == 0)
            fs_remove(at, "outgoing", NULL);
    }
}
