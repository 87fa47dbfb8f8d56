#include "server/upkeep/evictor.h"

#include "common/bounds.h"
#include "common/tree.h"
#include "server/db/actions.h"
#include "server/db/blobs.h"
#include "server/db/upkeep.h"

#include <stdatomic.h>
#include <sys/statvfs.h>

#define BLOBS_PER_ROUND 200
/* The rest of the size is for uploads under way, logs and the database. */
#define USUAL_PERCENT 90

struct Evictor {
    const Farm *farm;
    char *folder;
    int64_t max_size;
    int64_t min_free;
    _Atomic int64_t size; /* may be too high between two counts, as a blob that comes twice counts twice */
    GMutex evicting;
    GHashTable *needs; /* for each unfinished action, the set of its inputs; under `evicting` */
    GMutex pinning;
    GHashTable *pins; /* counts, by digest */
};

static int64_t disk_space(const char *folder, bool free)
{
    struct statvfs status;
    return statvfs(folder, &status) == 0 ? (int64_t)((free ? status.f_bavail : status.f_blocks) * status.f_frsize)
                                         : INT64_MAX;
}

static void free_set(void *set)
{
    g_hash_table_unref(set);
}

static GHashTable *new_set(GDestroyNotify free_value)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_value);
}

Evictor *evictor_new(const Farm *farm, const char *folder, int64_t max_size, int64_t min_free)
{
    Evictor *evictor = g_new(Evictor, 1);
    int64_t usual_floor = CLAMP(disk_space(folder, false) / 20, 16 * MIB, GIB);
    *evictor = (Evictor){farm,
                         g_strdup(folder),
                         max_size,
                         min_free < 0 ? usual_floor : min_free,
                         .needs = new_set(free_set),
                         .pins = new_set(NULL)};
    g_mutex_init(&evictor->evicting);
    g_mutex_init(&evictor->pinning);
    return evictor;
}

void evictor_free(Evictor *evictor)
{
    g_hash_table_unref(evictor->needs);
    g_hash_table_unref(evictor->pins);
    g_mutex_clear(&evictor->evicting);
    g_mutex_clear(&evictor->pinning);
    g_free(evictor->folder);
    g_free(evictor);
}

bool evictor_recount(Evictor *evictor, GError **error)
{
    int64_t before = evictor->size;
    g_autoptr(json_t) total = blobs_footprint(evictor->farm->db, error);
    if (total)
        evictor->size += json_int(total, "bytes") - before;
    return total;
}

static bool take_as_there(GPtrArray *digests G_GNUC_UNUSED, void *context G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return true;
}

static void add_digest(GHashTable *set, const char *hex)
{
    if (hex)
        g_hash_table_add(set, g_strdup(hex));
}

static GHashTable *inputs_of(Store *store, const json_t *request)
{
    GHashTable *set = new_set(NULL);
    Digest root;
    g_autoptr(GPtrArray) listing =
        digest_parse(json_text(request, "tree"), &root) ? tree_list(store, &root, take_as_there, NULL, NULL) : NULL;
    for (unsigned i = 0; listing && i < listing->len; i++)
        add_digest(set, ((const TreeEntry *)listing->pdata[i])->digest.hex);
    add_digest(set, json_text(request, "tree"));
    add_digest(set, json_text(request, "history"));
    add_digest(set, json_text(json_object_get(request, "command"), "stdin"));
    json_each (dependency, json_object_get(request, "deps"))
        add_digest(set, json_text(dependency, "history"));
    json_each (input, json_object_get(request, "inputs"))
        add_digest(set, json_string_value(json_array_get(input, 2)));
    return set;
}

/* Gives the union, which borrows from `needs`. A tree is read once for each action, however often room is made. */
static GHashTable *gather_needs(Evictor *evictor, GError **error)
{
    Db *db = evictor->farm->db;
    g_autoptr(json_t) open = upkeep_open_actions(db, error);
    g_autoptr(GHashTable) earlier = evictor->needs;
    g_autoptr(GHashTable) all = g_hash_table_new(g_str_hash, g_str_equal);
    evictor->needs = new_set(free_set);
    json_each (action, open) {
        void *id = NULL, *set = NULL, *hex;
        if (!g_hash_table_steal_extended(earlier, json_text(action, "id"), &id, &set)) {
            g_autoptr(json_t) whole = actions_get_body(db, json_text(action, "id"), error);
            if (!whole)
                return NULL;
            id = g_strdup(json_text(action, "id"));
            set = inputs_of(evictor->farm->store, json_object_get(whole, "request"));
        }
        g_hash_table_insert(evictor->needs, id, set);
        GHashTableIter iterator;
        for (g_hash_table_iter_init(&iterator, set); g_hash_table_iter_next(&iterator, &hex, NULL);)
            g_hash_table_add(all, hex);
    }
    return open ? g_steal_pointer(&all) : NULL;
}

static bool is_pinned(Evictor *evictor, const char *hex)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->pinning);
    return g_hash_table_contains(evictor->pins, hex);
}

/* Drops the oldest blobs that were last used before `before`. Sets `*skipped` to how many at the front must stay. */
static bool drop_round(Evictor *evictor, GHashTable *needed, int64_t before, int64_t *excess, int64_t *skipped,
                       bool *more, GError **error)
{
    const Farm *farm = evictor->farm;
    g_autoptr(Transaction) transaction = db_begin(farm->db, error);
    g_autoptr(json_t) oldest = transaction ? blobs_oldest(farm->db, before, *skipped, BLOBS_PER_ROUND, error) : NULL;
    *more = json_array_size(oldest) == BLOBS_PER_ROUND;
    json_each (blob, oldest) {
        Digest digest;
        bool last;
        if (*excess <= 0)
            break;
        if (!digest_parse(json_text(blob, "digest"), &digest) || g_hash_table_contains(needed, digest.hex) ||
            is_pinned(evictor, digest.hex)) {
            ++*skipped;
            continue;
        }
        if (!blobs_forget(farm->db, json_text(blob, "namespace"), &digest, &last, error))
            return false;
        /* The file goes before the commit, which on a full disk needs the room. A row without a file counts as absent.
         */
        if (last)
            store_remove(farm->store, &digest);
        *excess -= store_footprint(json_int(blob, "size"));
        evictor->size -= store_footprint(json_int(blob, "size"));
    }
    return oldest && db_commit(transaction, error);
}

static bool drop(Evictor *evictor, int64_t excess, int64_t before, GError **error)
{
    g_autoptr(GHashTable) needed = gather_needs(evictor, error);
    int64_t skipped = 0;
    for (bool more = needed; more && excess > 0;)
        if (!drop_round(evictor, needed, before, &excess, &skipped, &more, error))
            return false;
    return needed;
}

/* How much must go, where a store past `high` percent of its size is brought down to 5% less. */
static int64_t excess_of(const Evictor *evictor, int high)
{
    int64_t size = evictor->size, percent = evictor->max_size / 100;
    int64_t over_size = size > high * percent ? size - (high - 5) * percent : 0;
    int64_t short_of_floor = evictor->min_free - disk_space(evictor->folder, true);
    /* Where something else has filled the disk, emptying the cache would not help, and reads can still be served. */
    return MAX(over_size, short_of_floor > 0 && short_of_floor < size / 2 ? short_of_floor + size / 20 : 0);
}

bool evictor_make_room(Evictor *evictor, int64_t bytes, GError **error)
{
    evictor->size += bytes;
    if (excess_of(evictor, USUAL_PERCENT) <= 0)
        return true;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->evicting);
    int64_t excess = excess_of(evictor, USUAL_PERCENT);
    if (excess > 0 && !drop(evictor, excess, g_get_real_time(), error))
        return false;
    /* Blobs that are held for a build go only when nothing else would keep the store within its bounds. */
    excess = excess_of(evictor, 100);
    return excess <= 0 || drop(evictor, excess, INT64_MAX, error);
}

bool evictor_admits(const Evictor *evictor, int64_t size, GError **error)
{
    g_autofree char *limit = size > evictor->max_size / 100 * (USUAL_PERCENT - 5)
                                 ? g_format_size_full((uint64_t)evictor->max_size, G_FORMAT_SIZE_IEC_UNITS)
                                 : NULL;
    return !limit || fail(error, FARM_ERROR_TOO_LARGE,
                          "this does not fit in the farm's store of %s; accelfarmd's --max-size raises that", limit);
}

int64_t evictor_max_size(const Evictor *evictor)
{
    return evictor->max_size;
}

static void count_pins(Evictor *evictor, const GPtrArray *digests, int step)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->pinning);
    strv_each (hex, digests->pdata) {
        int count = GPOINTER_TO_INT(g_hash_table_lookup(evictor->pins, hex)) + step;
        if (count > 0)
            g_hash_table_insert(evictor->pins, g_strdup(hex), GINT_TO_POINTER(count));
        else
            g_hash_table_remove(evictor->pins, hex);
    }
}

void evictor_pin(Evictor *evictor, const GPtrArray *digests)
{
    count_pins(evictor, digests, 1);
}

void evictor_unpin(Evictor *evictor, const GPtrArray *digests)
{
    count_pins(evictor, digests, -1);
}
