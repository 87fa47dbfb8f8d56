#include "server/store/copies.h"

#include "common/content/trim.h"
#include "server/db/blobs.h"

#define BLOBS_AT_ONCE 64
#define BACKGROUND_THREADS 32

struct Copies {
    Db *db;
    Store *store;
    Bucket *bucket;
    char *folder;
    int64_t max_size;
    _Atomic int64_t size;
    GMutex lock;
    GCond arrived;
    GHashTable *coming; /* digests */
    GThreadPool *background;
};

typedef struct {
    void (*run)(void *data);
    void *data;
} Errand;

static void run_errand(void *data, void *context G_GNUC_UNUSED)
{
    g_autofree Errand *errand = data;
    errand->run(errand->data);
}

Copies *copies_new(Db *db, Store *store, Bucket *bucket, const char *folder, int64_t max_size)
{
    Copies *copies = g_new(Copies, 1);
    /* Taking it to be full has it measured at the first trim. */
    *copies = (Copies){db, store, bucket, g_strdup(folder), max_size, max_size + 1};
    copies->coming = g_hash_table_new(g_str_hash, g_str_equal);
    copies->background = g_thread_pool_new(run_errand, NULL, BACKGROUND_THREADS, false, NULL);
    g_mutex_init(&copies->lock);
    g_cond_init(&copies->arrived);
    return copies;
}

void copies_free(Copies *copies)
{
    copies_close(copies);
    g_hash_table_unref(copies->coming);
    g_cond_clear(&copies->arrived);
    g_mutex_clear(&copies->lock);
    g_free(copies->folder);
    g_free(copies);
}

static bool is_here(const Copies *copies, const char *hex)
{
    Digest digest;
    return digest_parse(hex, &digest) && store_touch_seldom(copies->store, &digest);
}

/* Waits until no other thread fetches any of them, so that a blob that many want is fetched once. */
static void claim(Copies *copies, const json_t *blobs)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&copies->lock);
    for (bool taken = true; taken;) {
        taken = false;
        json_each (blob, blobs)
            taken = taken || g_hash_table_contains(copies->coming, json_text(blob, "digest"));
        if (taken)
            g_cond_wait(&copies->arrived, &copies->lock);
    }
    json_each (blob, blobs)
        g_hash_table_add(copies->coming, (char *)json_text(blob, "digest"));
}

static void release(Copies *copies, const json_t *blobs)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&copies->lock);
    json_each (blob, blobs)
        g_hash_table_remove(copies->coming, json_text(blob, "digest"));
    g_cond_broadcast(&copies->arrived);
}

static bool forget(Db *db, void *blob, GError **error)
{
    return blobs_forget(db, blob, error);
}

static bool download(Copies *copies, const json_t *blobs, const char **lacking, GError **error)
{
    claim(copies, blobs);
    g_autoptr(json_t) wanted = json_array();
    json_each (blob, blobs)
        if (!is_here(copies, json_text(blob, "digest")))
            json_array_append(wanted, blob);
    bool fine = bucket_get(copies->bucket, wanted, true, error);
    release(copies, blobs);
    json_each (blob, wanted) {
        copies_count(copies, store_footprint(json_int(blob, "size")));
        if (!fine || !json_text(blob, "lost"))
            continue;
        *lacking = json_text(blob, "digest");
        g_warning("blob %s is %s in the bucket, and has been dropped", *lacking, json_text(blob, "lost"));
        fine = db_write_together(copies->db, ANY_DOMAIN, forget, blob, error);
    }
    return fine;
}

static bool fetch_some(Copies *copies, const char *namespace, const GPtrArray *digests, int64_t *enough, GError **error)
{
    g_autoptr(json_t) found = blobs_find(copies->db, namespace, (Words)digests->pdata, digests->len, error);
    g_autoptr(json_t) blobs = json_array();
    const char *lacking = NULL;
    for (unsigned i = 0; found && i<digests->len && * enough> 0; i++) {
        json_t *blob = json_object_get(found, digests->pdata[i]);
        lacking = blob ? lacking : digests->pdata[i];
        json_array_append(blobs, blob);
        *enough -= json_int(blob, "size");
    }
    return found && download(copies, blobs, &lacking, error) &&
           (!lacking || fail(error, FARM_ERROR_INCOMPLETE, "the farm lacks blob %s; upload it and ask again", lacking));
}

bool copies_fetch(Copies *copies, const char *namespace, Words digests, size_t count, int64_t enough, GError **error)
{
    for (size_t at = 0; copies && at < count && enough > 0;) {
        g_autoptr(GPtrArray) absent = g_ptr_array_new();
        for (; at < count && absent->len < BLOBS_AT_ONCE; at++)
            if (!is_here(copies, digests[at]))
                g_ptr_array_add(absent, (char *)digests[at]);
        if (absent->len > 0 && !fetch_some(copies, namespace, absent, &enough, error))
            return false;
    }
    return true;
}

bool copies_later(Copies *copies, void (*first)(void *data), void (*then)(void *data), void *data)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&copies->lock);
    if (!copies->background)
        return false;
    first(data);
    g_thread_pool_push(copies->background, g_memdup2(&(Errand){then, data}, sizeof(Errand)), NULL);
    return true;
}

void copies_close(Copies *copies)
{
    g_mutex_lock(&copies->lock);
    GThreadPool *background = g_steal_pointer(&copies->background);
    g_mutex_unlock(&copies->lock);
    if (background)
        g_thread_pool_free(background, false, true);
}

void copies_count(Copies *copies, int64_t bytes)
{
    copies->size += bytes;
}

void copies_trim(Copies *copies, int64_t shortfall)
{
    int64_t size = copies->size, room = CLAMP(size - MAX(shortfall, 0), 0, copies->max_size);
    if (size > room)
        copies->size += trim_folders(WORDS(copies->folder), room / 5 * 4) - size;
}
