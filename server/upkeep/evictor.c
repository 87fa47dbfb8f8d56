#include "server/upkeep/evictor.h"

#include "common/bounds.h"
#include "server/bucket/copies.h"
#include "server/db/blobs.h"
#include "server/upkeep/needs.h"
#include "server/upkeep/uses.h"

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
    _Atomic int64_t size; /* the database's last count, and what this daemon has been sent since */
    Uses *uses;
    GMutex evicting;
    GMutex pinning;
    GHashTable *pins; /* counts, by digest */
};

static int64_t disk_space(const char *folder, bool free)
{
    struct statvfs status;
    return statvfs(folder, &status) == 0 ? (int64_t)((free ? status.f_bavail : status.f_blocks) * status.f_frsize)
                                         : INT64_MAX;
}

Evictor *evictor_new(const Farm *farm, const char *folder, int64_t max_size, int64_t min_free)
{
    Evictor *evictor = g_new(Evictor, 1);
    int64_t usual_floor = CLAMP(disk_space(folder, false) / 20, 16 * MIB, GIB);
    *evictor = (Evictor){farm,
                         g_strdup(folder),
                         max_size,
                         min_free < 0 ? usual_floor : min_free,
                         .uses = uses_new(),
                         .pins = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    g_mutex_init(&evictor->evicting);
    g_mutex_init(&evictor->pinning);
    return evictor;
}

void evictor_free(Evictor *evictor)
{
    uses_free(evictor->uses);
    g_hash_table_unref(evictor->pins);
    g_mutex_clear(&evictor->evicting);
    g_mutex_clear(&evictor->pinning);
    g_free(evictor->folder);
    g_free(evictor);
}

static bool recount(Evictor *evictor, GError **error)
{
    int64_t before = evictor->size;
    g_autoptr(json_t) total = blobs_footprint(evictor->farm->db, error);
    if (total)
        evictor->size += json_int(total, "bytes") - before;
    return total;
}

static bool is_pinned(Evictor *evictor, const char *hex)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->pinning);
    return g_hash_table_contains(evictor->pins, hex);
}

static int64_t disk_shortfall(const Evictor *evictor)
{
    return evictor->min_free - disk_space(evictor->folder, true);
}

typedef struct {
    GHashTable *needed;
    int64_t before;  /* only blobs that were last used before this go */
    int64_t goal;    /* the size to reach, which other daemons may be working towards too */
    int64_t skipped; /* how many of the oldest must stay */
    bool done;
} Eviction;

static bool drop_round(Evictor *evictor, Eviction *eviction, GError **error)
{
    const Farm *farm = evictor->farm;
    uses_save(evictor->uses, farm->db);
    g_autoptr(Transaction) transaction = db_begin(farm->db, error);
    g_autoptr(json_t) oldest = transaction && recount(evictor, error)
                                   ? blobs_oldest(farm->db, eviction->before, eviction->skipped, BLOBS_PER_ROUND, error)
                                   : NULL;
    eviction->done = json_array_size(oldest) < BLOBS_PER_ROUND;
    json_each (blob, oldest) {
        Digest digest;
        bool shared;
        if (evictor->size <= eviction->goal) {
            eviction->done = true;
            break;
        }
        if (!digest_parse(json_text(blob, "digest"), &digest) || g_hash_table_contains(eviction->needed, digest.hex) ||
            is_pinned(evictor, digest.hex)) {
            eviction->skipped++;
            continue;
        }
        if (!blobs_forget(farm->db, blob, error) || !blobs_is_known(farm->db, &digest, &shared, error))
            return false;
        /* The file goes before the commit, which on a full disk needs the room. A row without a file counts as absent.
         */
        if (!shared)
            store_remove(farm->store, &digest);
        evictor->size -= store_footprint(json_int(blob, "size"));
    }
    return oldest && db_commit(transaction, error);
}

/* How much must go, where a store past `high` percent of its size is brought down to 5% less. */
static int64_t excess_of(const Evictor *evictor, int high)
{
    int64_t size = evictor->size, percent = evictor->max_size / 100;
    int64_t over_size = size > high * percent ? size - (high - 5) * percent : 0;
    int64_t short_of_floor = evictor->farm->bucket ? 0 : disk_shortfall(evictor);
    /* Where something else has filled the disk, emptying the cache would not help, and reads can still be served. */
    return MAX(over_size, short_of_floor > 0 && short_of_floor < size / 2 ? short_of_floor + size / 20 : 0);
}

static bool drop(Evictor *evictor, int high, int64_t before, GError **error)
{
    int64_t excess = excess_of(evictor, high);
    if (excess <= 0)
        return true;
    Eviction eviction = {NULL, before, evictor->size - excess};
    g_autoptr(GHashTable) needed = eviction.needed = needs_gather(evictor->farm, error);
    while (needed && !eviction.done)
        if (!drop_round(evictor, &eviction, error))
            return false;
    return needed;
}

static bool evict(Evictor *evictor, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->evicting);
    /* Blobs that are held for a build go only when nothing else would keep the store within its bounds. */
    return recount(evictor, error) && drop(evictor, USUAL_PERCENT, g_get_real_time(), error) &&
           drop(evictor, 100, INT64_MAX, error);
}

bool evictor_make_room(Evictor *evictor, int64_t bytes, GError **error)
{
    evictor->size += bytes;
    return excess_of(evictor, USUAL_PERCENT) <= 0 || evict(evictor, error);
}

bool evictor_tend(Evictor *evictor, GError **error)
{
    if (evictor->farm->copies)
        copies_trim(evictor->farm->copies, disk_shortfall(evictor));
    uses_save(evictor->uses, evictor->farm->db);
    return evict(evictor, error);
}

bool evictor_note_use(Evictor *evictor, const char *namespace, const Digest *digest)
{
    return uses_note(evictor->uses, namespace, digest);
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
