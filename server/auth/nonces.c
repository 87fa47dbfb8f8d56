#include "server/auth/nonces.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/db/keys.h"

#include <sodium.h>
#include <string.h>
#include <unistd.h>

#define SAVED_AT_ONCE 512

struct Nonces {
    Db *db;
    GMutex lock;
    json_t *unsaved; /* the time of each, by its key, a space and itself */
    int journal;     /* has a line for each: the time, a space and that name */
    /* With SQLite, these spare most looks at the database. */
    int64_t latest_before; /* of those that it had at the start */
    GHashTable *hashes;    /* the latest time for the hash of each name since then */
    uint8_t hash_key[crypto_shorthash_KEYBYTES];
};

/* Whether the database may have the name, which is now known too. */
static bool note_name(Nonces *nonces, const char *name, int64_t created)
{
    uint64_t hash;
    crypto_shorthash((uint8_t *)&hash, (const uint8_t *)name, strlen(name), nonces->hash_key);
    int64_t known = GPOINTER_TO_SIZE(g_hash_table_lookup(nonces->hashes, GSIZE_TO_POINTER(hash)));
    g_hash_table_insert(nonces->hashes, GSIZE_TO_POINTER(hash), GSIZE_TO_POINTER(MAX(known, created)));
    return known || created <= nonces->latest_before;
}

static gboolean is_older(void *hash G_GNUC_UNUSED, void *created, void *limit)
{
    return (int64_t)GPOINTER_TO_SIZE(created) < *(int64_t *)limit;
}

Nonces *nonces_new(Db *db, const char *state)
{
    g_autofree char *path = path_join(state, "nonces");
    Nonces *nonces = g_new(Nonces, 1);
    *nonces = (Nonces){db, .unsaved = json_object(),
                       db_is_embedded(db) ? open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0600) : -1};
    g_mutex_init(&nonces->lock);
    nonces->hashes = g_hash_table_new(NULL, NULL);
    crypto_shorthash_keygen(nonces->hash_key);
    if (!db_is_embedded(db) || !keys_latest_nonce(db, &nonces->latest_before, NULL))
        nonces->latest_before = INT64_MAX;
    g_autoptr(GBytes) text = nonces->journal < 0 ? NULL : fs_read_fd(nonces->journal, path, GIB, NULL);
    g_auto(GStrv) lines = text ? g_strsplit(g_bytes_get_data(text, NULL), "\n", -1) : NULL;
    strv_each (line, lines) {
        char *name;
        int64_t created = g_ascii_strtoll(line, &name, 10);
        if (*name != ' ' || !strchr(name + 1, ' '))
            continue;
        json_object_set_new(nonces->unsaved, name + 1, json_integer(created));
        note_name(nonces, name + 1, created);
    }
    return nonces;
}

static bool write_unsaved(Db *db, void *context, GError **error)
{
    const json_t *unsaved = context;
    json_each_member (name, unsaved) {
        g_autofree char *public_key = g_strndup(name, strcspn(name, " "));
        if (!keys_add_nonce(db, public_key, name + strlen(public_key) + 1, json_int(unsaved, name), error))
            return false;
    }
    return true;
}

/* Under the lock. Where it fails, they stay. */
static void save(Nonces *nonces)
{
    if (json_object_size(nonces->unsaved) == 0 ||
        !db_write_lightly(nonces->db, ANY_DOMAIN, write_unsaved, nonces->unsaved, NULL))
        return;
    json_object_clear(nonces->unsaved);
    int emptied G_GNUC_UNUSED = ftruncate(nonces->journal, 0);
}

void nonces_free(Nonces *nonces)
{
    save(nonces);
    fd_close(&nonces->journal);
    json_decref(nonces->unsaved);
    g_hash_table_unref(nonces->hashes);
    g_mutex_clear(&nonces->lock);
    g_free(nonces);
}

static bool gather(Nonces *nonces, const char *public_key, const char *nonce, int64_t created, bool *is_new,
                   GError **error)
{
    g_autofree char *line = g_strdup_printf("\n%" G_GINT64_FORMAT " %s %s", created, public_key, nonce);
    const char *name = strchr(line, ' ') + 1;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&nonces->lock);
    *is_new = true;
    if (note_name(nonces, name, created) && !keys_find_nonce(nonces->db, public_key, nonce, is_new, error))
        return false;
    *is_new &= !json_object_get(nonces->unsaved, name);
    if (!*is_new)
        return true;
    json_object_set_new(nonces->unsaved, name, json_integer(created));
    fs_write_all(nonces->journal, line, strlen(line), "nonces", NULL);
    if (json_object_size(nonces->unsaved) % SAVED_AT_ONCE == 0)
        save(nonces);
    return true;
}

static bool has_unsaved(Nonces *nonces)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&nonces->lock);
    return json_object_size(nonces->unsaved) > 0;
}

bool nonces_use(Nonces *nonces, const char *public_key, const char *nonce, int64_t created, bool *is_new,
                GError **error)
{
    g_autoptr(GError) cause = NULL;
    bool gathers = db_is_embedded(nonces->db) || has_unsaved(nonces);
    if (!gathers && keys_use_nonce(nonces->db, public_key, nonce, created, is_new, &cause))
        return true;
    return gathers || error_is(cause, FARM_ERROR_DISK_FULL) ? gather(nonces, public_key, nonce, created, is_new, error)
                                                            : fail_with(error, &cause);
}

bool nonces_forget(Nonces *nonces, int64_t created_before, GError **error)
{
    g_mutex_lock(&nonces->lock);
    save(nonces);
    g_autoptr(json_t) all = nonces->unsaved;
    nonces->unsaved = json_object();
    json_each_member (name, all)
        if (json_int(all, name) >= created_before)
            json_object_set_new(nonces->unsaved, name, json_integer(json_int(all, name)));
    g_hash_table_foreach_remove(nonces->hashes, is_older, &created_before);
    g_mutex_unlock(&nonces->lock);
    return keys_forget_nonces(nonces->db, created_before, error);
}
