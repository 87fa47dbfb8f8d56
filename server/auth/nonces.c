#include "server/auth/nonces.h"

#include "server/db/keys.h"

struct Nonces {
    Db *db;
    GMutex lock;
    json_t *unsaved; /* the time of each, by key and nonce */
};

Nonces *nonces_new(Db *db)
{
    Nonces *nonces = g_new(Nonces, 1);
    *nonces = (Nonces){db, .unsaved = json_object()};
    g_mutex_init(&nonces->lock);
    return nonces;
}

void nonces_free(Nonces *nonces)
{
    json_decref(nonces->unsaved);
    g_mutex_clear(&nonces->lock);
    g_free(nonces);
}

typedef struct {
    const char *public_key;
    const char *nonce;
    int64_t created;
    bool *is_new;
} Use;

static bool write_use(Db *db, void *context, GError **error)
{
    const Use *use = context;
    return keys_use_nonce(db, use->public_key, use->nonce, use->created, use->is_new, error);
}

bool nonces_use(Nonces *nonces, const char *public_key, const char *nonce, int64_t created, bool *is_new,
                GError **error)
{
    Use use = {public_key, nonce, created, is_new};
    g_autoptr(GError) cause = NULL;
    bool saved = db_write_lightly(nonces->db, write_use, &use, &cause);
    /* A nonce that the database has causes no write, so if it fails alone on a full disk, this one is not there. */
    if (error_is(cause, FARM_ERROR_DISK_FULL)) {
        g_clear_error(&cause);
        saved = write_use(nonces->db, &use, &cause);
    }
    if (!saved && !error_is(cause, FARM_ERROR_DISK_FULL))
        return fail_with(error, &cause);
    g_autofree char *name = g_strconcat(public_key, nonce, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&nonces->lock);
    *is_new = (*is_new || !saved) && !json_object_get(nonces->unsaved, name);
    if (!saved)
        json_object_set_new(nonces->unsaved, name, json_integer(created));
    return true;
}

bool nonces_forget(Nonces *nonces, int64_t created_before, GError **error)
{
    g_mutex_lock(&nonces->lock);
    g_autoptr(json_t) all = nonces->unsaved;
    nonces->unsaved = json_object();
    json_each_member (name, all)
        if (json_int(all, name) >= created_before)
            json_object_set_new(nonces->unsaved, name, json_integer(json_int(all, name)));
    g_mutex_unlock(&nonces->lock);
    return keys_forget_nonces(nonces->db, created_before, error);
}
