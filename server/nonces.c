#include "server/nonces.h"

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

bool nonces_use(Nonces *nonces, const char *public_key, const char *nonce, int64_t created, bool *fresh, GError **error)
{
    /* A nonce that the database has causes no write, so a full disk means that this one is not there. */
    g_autoptr(GError) cause = NULL;
    bool saved = keys_use_nonce(nonces->db, public_key, nonce, created, fresh, &cause);
    if (!saved && !error_is(cause, FARM_ERROR_DISK_FULL))
        return fail_with(error, &cause);
    g_autofree char *name = g_strconcat(public_key, nonce, NULL);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&nonces->lock);
    *fresh = (*fresh || !saved) && !json_object_get(nonces->unsaved, name);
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
