#include "server/store/evictor.h"

#include "common/base/bounds.h"
#include "server/db/blobs.h"
#include "server/store/needs.h"
#include "server/store/shares.h"
#include "server/store/uses.h"

#include <sys/statvfs.h>

#define BLOBS_PER_ROUND 200
/* The rest of the size is for uploads under way, logs and the database. */
#define USUAL_PERCENT 90
/* Otherwise the scopes of closed pull requests would keep their shares for ever. */
#define ABANDONED (7 * G_TIME_SPAN_DAY)

struct Evictor {
    Db *db;
    Store *store;
    Copies *copies;
    char *folder;
    int64_t max_size;
    int64_t min_free;
    _Atomic int64_t size; /* the database's last count, and what this daemon has been sent since */
    Uses *uses;
    GMutex evicting;
    GMutex counting;  /* for these two */
    json_t *pins;     /* counts, by digest */
    json_t *arriving; /* bytes on the disk of uploads under way, by party */
};

static int64_t disk_space(const char *folder, bool free)
{
    struct statvfs status;
    return statvfs(folder, &status) == 0 ? (int64_t)((free ? status.f_bavail : status.f_blocks) * status.f_frsize)
                                         : INT64_MAX;
}

Evictor *evictor_new(Db *db, Store *store, Copies *copies, const char *folder, int64_t max_size, int64_t min_free)
{
    Evictor *evictor = g_new(Evictor, 1);
    int64_t usual_floor = CLAMP(disk_space(folder, false) / 20, 16 * MIB, GIB);
    *evictor = (Evictor){db, store, copies, g_strdup(folder), max_size, min_free < 0 ? usual_floor : min_free};
    evictor->uses = uses_new();
    evictor->pins = json_object();
    evictor->arriving = json_object();
    g_mutex_init(&evictor->evicting);
    g_mutex_init(&evictor->counting);
    return evictor;
}

void evictor_free(Evictor *evictor)
{
    uses_save(evictor->uses, evictor->db);
    uses_free(evictor->uses);
    json_decref(evictor->pins);
    json_decref(evictor->arriving);
    g_mutex_clear(&evictor->evicting);
    g_mutex_clear(&evictor->counting);
    g_free(evictor->folder);
    g_free(evictor);
}

static bool recount(Evictor *evictor, GError **error)
{
    int64_t before = evictor->size;
    g_autoptr(json_t) total = blobs_footprint(evictor->db, error);
    if (total)
        evictor->size += json_int(total, "bytes") - before;
    return total;
}

static bool is_pinned(Evictor *evictor, const char *hex)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->counting);
    return json_object_get(evictor->pins, hex);
}

static int64_t disk_shortfall(const Evictor *evictor)
{
    return evictor->min_free - disk_space(evictor->folder, true);
}

static json_t *copy_arriving(Evictor *evictor)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->counting);
    return json_deep_copy(evictor->arriving);
}

static int64_t sum_of(const json_t *sizes)
{
    int64_t sum = 0;
    json_each_member (party, sizes)
        sum += json_int(sizes, party);
    return sum;
}

typedef struct {
    Evictor *evictor;
    GHashTable *needed;
    int64_t before;   /* only blobs that were last used before this go */
    int64_t goal;     /* the size to reach, which other daemons may be working towards too */
    json_t *arriving; /* what counts against each party beside its blobs */
    json_t *stuck;    /* if it is set, gathers the parties that cannot give up enough, for others to make up for */
    bool changed;     /* something has come up that calls for a new division */
} Eviction;

static bool is_reached(const Eviction *eviction)
{
    return eviction->evictor->size <= eviction->goal;
}

static bool give_up(Eviction *eviction, const json_t *blob, const Digest *digest, GError **error)
{
    Evictor *evictor = eviction->evictor;
    bool shared;
    eviction->changed = true;
    if (json_text(blob, "heir"))
        return blobs_hand_over(evictor->db, blob, error);
    if (!blobs_forget(evictor->db, blob, error) || !blobs_is_known(evictor->db, digest->hex, NULL, &shared, error))
        return false;
    /* The file goes before the commit, which on a full disk needs the room. A row without a file counts as absent. */
    if (!shared)
        store_remove(evictor->store, digest);
    else
        db_notify(evictor->db, TOPIC_WITHDRAWN);
    evictor->size -= store_footprint(json_int(blob, "size"));
    return true;
}

/* One party's way down to a size. */
typedef struct {
    const char *party;
    int64_t keep;
    UseRange range; /* starts after those that must stay */
    int64_t size;
    bool done;
} Cut;

static bool cut_round(Eviction *eviction, Cut *cut, GError **error)
{
    Evictor *evictor = eviction->evictor;
    Db *db = evictor->db;
    uses_save(evictor->uses, db);
    g_autoptr(Transaction) transaction = db_begin(db, error);
    g_autoptr(json_t) held = transaction ? blobs_footprint_of(db, cut->party, error) : NULL;
    g_autoptr(json_t) oldest = held ? blobs_oldest(db, cut->party, &cut->range, BLOBS_PER_ROUND, error) : NULL;
    cut->size = json_int(held, "bytes") + json_int(eviction->arriving, cut->party);
    cut->done = json_array_size(oldest) < BLOBS_PER_ROUND;
    json_each (blob, oldest) {
        Digest digest;
        if (cut->size <= cut->keep || is_reached(eviction)) {
            cut->done = true;
            break;
        }
        if (!digest_parse(json_text(blob, "digest"), &digest) || g_hash_table_contains(eviction->needed, digest.hex) ||
            is_pinned(evictor, digest.hex)) {
            cut->range.skip = json_int(blob, "used_at") == cut->range.from ? cut->range.skip + 1 : 1;
            cut->range.from = json_int(blob, "used_at");
            continue;
        }
        if (!give_up(eviction, blob, &digest, error))
            return false;
        cut->size -= store_footprint(json_int(blob, "size"));
    }
    return oldest && db_commit(transaction, error);
}

static bool cut_down(Eviction *eviction, Cut *cut, GError **error)
{
    while (!cut->done && !is_reached(eviction))
        if (!cut_round(eviction, cut, error))
            return false;
    return true;
}

/* Rows for shares_divide(). Sets `*room` to what they may keep together. */
static json_t *list_parties(const Eviction *eviction, int64_t *room, GError **error)
{
    g_autoptr(json_t) stored = blobs_parties(eviction->evictor->db, error);
    g_autoptr(json_t) unlisted = json_copy(eviction->arriving);
    g_autoptr(json_t) parties = json_array();
    *room = eviction->goal + sum_of(eviction->arriving);
    json_each (row, stored) {
        const char *party = json_text(row, "party");
        int64_t size = json_int(row, "size") + json_int(unlisted, party);
        json_object_del(unlisted, party);
        json_object_set_new(row, "size", json_integer(size));
        if (json_flag(eviction->stuck, party))
            *room -= size;
        else
            json_array_append(parties, row);
    }
    g_autoptr(json_t) newcomers = shares_rows(unlisted);
    json_array_extend(parties, newcomers);
    return stored ? g_steal_pointer(&parties) : NULL;
}

static bool cut_abandoned(Eviction *eviction, const GArray *shares, GError **error)
{
    int64_t before = g_get_real_time() - ABANDONED;
    array_each (const Share, share, shares)
        if (share->crowded && shares_rank(share->party) == RANK_OTHER && json_int(share->row, "oldest") < before &&
            !cut_down(eviction, &(Cut){share->party, 0, {.before = before}}, error))
            return false;
    return true;
}

static bool cut_to_shares(Eviction *eviction, const GArray *shares, GError **error)
{
    array_each (const Share, share, shares) {
        Cut cut = {share->party, share->keep, {.before = eviction->before}, share->size, share->size <= share->keep};
        if (!cut_down(eviction, &cut, error))
            return false;
        if (eviction->stuck && cut.size > cut.keep && json_object_get(share->row, "oldest")) {
            json_object_set_new(eviction->stuck, share->party, json_true());
            eviction->changed = true;
        }
    }
    return true;
}

static bool divide_and_cut(Eviction *eviction, GError **error)
{
    int64_t room;
    g_autoptr(json_t) parties = recount(eviction->evictor, error) ? list_parties(eviction, &room, error) : NULL;
    if (!parties)
        return false;
    g_autoptr(GArray) shares = shares_divide(parties, room);
    eviction->changed = false;
    return cut_abandoned(eviction, shares, error) && (eviction->changed || cut_to_shares(eviction, shares, error));
}

/* Eviction in rising degrees of need. Each brings a store that is past `high` percent of its size down to `low`. */
typedef struct {
    int high, low;
    bool takes_held;    /* also what a build has just used */
    bool breaks_shares; /* also from parties within their shares, where all that the others have is in use */
} Pass;

static const Pass passes[] = {
    {USUAL_PERCENT, USUAL_PERCENT - 5, false, false},
    {100, 95, true, false},
    {100, 100, true, true},
};

static int64_t over_size(const Evictor *evictor, const Pass *pass)
{
    int64_t size = evictor->size, percent = evictor->max_size / 100;
    return size > pass->high * percent ? size - pass->low * percent : 0;
}

/* `excused` bytes on the disk count as free. */
static int64_t under_floor(const Evictor *evictor, const Pass *pass, int64_t excused)
{
    int64_t size = evictor->size, shortfall = evictor->copies ? 0 : disk_shortfall(evictor) - excused;
    /* Where something else has filled the disk, emptying the cache would not help, and reads can still be served. */
    return shortfall > 0 && shortfall < size / 2 ? shortfall + size / 100 * (pass->high - pass->low) : 0;
}

static bool run_pass(Evictor *evictor, const Pass *pass, GError **error)
{
    /* An upload that fills the disk makes room for itself only as far as its party's share goes. */
    g_autoptr(json_t) arriving = copy_arriving(evictor);
    int64_t for_size = over_size(evictor, pass);
    int64_t for_floor = under_floor(evictor, pass, pass->breaks_shares ? sum_of(arriving) : 0);
    if (for_size <= 0 && for_floor <= 0)
        return true;
    if (for_size > for_floor || pass->breaks_shares)
        json_object_clear(arriving);
    g_autoptr(GHashTable) needed = needs_gather(evictor->db, evictor->store, evictor->copies, error);
    if (!needed)
        return false;
    g_autoptr(json_t) stuck = pass->breaks_shares ? json_object() : NULL;
    Eviction eviction = {evictor,
                         needed,
                         pass->takes_held ? INT64_MAX : g_get_real_time(),
                         evictor->size - MAX(for_size, for_floor),
                         arriving,
                         stuck,
                         true};
    while (eviction.changed && !is_reached(&eviction))
        if (!divide_and_cut(&eviction, error))
            return false;
    return true;
}

static bool evict(Evictor *evictor, GError **error)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->evicting);
    bool fine = recount(evictor, error);
    for (size_t i = 0; fine && i < G_N_ELEMENTS(passes); i++)
        fine = run_pass(evictor, &passes[i], error);
    return fine;
}

bool evictor_make_room(Evictor *evictor, int64_t bytes, GError **error)
{
    evictor->size += bytes;
    return (over_size(evictor, passes) <= 0 && under_floor(evictor, passes, 0) <= 0) || evict(evictor, error);
}

static void count(Evictor *evictor, json_t *counts, const char *name, int64_t step)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&evictor->counting);
    shares_add(counts, name, step);
}

void evictor_count_arriving(Evictor *evictor, const char *party, int64_t bytes)
{
    count(evictor, evictor->arriving, party, bytes);
}

bool evictor_tend(Evictor *evictor, GError **error)
{
    if (evictor->copies)
        copies_trim(evictor->copies, disk_shortfall(evictor));
    /* Other daemons, which come with a bucket, see only the uses that are written. */
    if (evictor->copies || uses_are_due(evictor->uses))
        uses_save(evictor->uses, evictor->db);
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

void evictor_pin(Evictor *evictor, const GPtrArray *digests, int step)
{
    list_each (const char, hex, digests)
        count(evictor, evictor->pins, hex, step);
}
