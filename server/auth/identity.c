#include "server/auth/identity.h"

#include "common/net/config.h"
#include "server/db/cache.h"
#include "server/db/keys.h"
#include "server/db/settings.h"

/* Replaces `*key` by the one that the farm has under that name, if it has one. */
static bool agree_on(Db *db, const char *setting, KeyPair *key, GError **error)
{
    g_autofree char *proposed = key_seed_hex(key);
    g_autofree char *seed = settings_propose(db, setting, proposed, error);
    return seed && (key_parse_seed(seed, key) ||
                    fail(error, FARM_ERROR_CORRUPT, "the database's %s is damaged; restore it from a backup", setting));
}

bool identity_signing_key(Db *db, KeyPair *key, GError **error)
{
    *key = key_generate();
    return agree_on(db, SETTING_SIGNING_KEY, key, error);
}

Tls *identity_certificate(Db *db, GError **error)
{
    g_autofree char *proposed = tls_generate(error);
    g_autofree char *text = proposed ? settings_propose(db, SETTING_CERTIFICATE, proposed, error) : NULL;
    return text ? tls_parse(text, text, "the database", error) : NULL;
}

static bool recall_or_make(Db *db, const char *path, KeyPair *key, GError **error)
{
    g_autoptr(Config) config = config_load(path, NULL);
    g_autoptr(Key) known = config ? keys_find(db, config->key.public_key.hex, error) : NULL;
    *key = known && known->public_key && !known->revoked_at ? config->key : key_generate();
    return known || !config;
}

/* Another daemon may be admitting the same key, so only one that still is unknown displaces its namesake. */
static bool admit(Db *db, const KeyPair *key, const char *name, const char *role, GError **error)
{
    Key wanted = {key->public_key.hex, DEFAULT_NAMESPACE, name, role, MAIN_SCOPE, 0, "key"};
    if (keys_add(db, &wanted, NULL))
        return true;
    g_autoptr(Key) known = keys_find(db, key->public_key.hex, error);
    if (!known || known->public_key)
        return known;
    g_autoptr(Key) namesake = keys_revoke(db, DEFAULT_NAMESPACE, NULL, name, error);
    return namesake && keys_add(db, &wanted, error);
}

static bool share_owner_key(Db *db, KeyPair *key, GError **error)
{
    KeyPair shared = *key;
    g_autoptr(Key) known =
        agree_on(db, SETTING_OWNER_KEY, &shared, error) ? keys_find(db, shared.public_key.hex, error) : NULL;
    if (!known || !known->revoked_at) {
        *key = shared;
        return known;
    }
    g_autofree char *revoked = key_seed_hex(&shared);
    return settings_drop(db, SETTING_OWNER_KEY, revoked, error) && agree_on(db, SETTING_OWNER_KEY, key, error);
}

bool identity_owner_key(Db *db, const Places *places, KeyPair *key, GError **error)
{
    return recall_or_make(db, places->owner, key, error) && (!places->database || share_owner_key(db, key, error)) &&
           admit(db, key, "owner", "admin", error);
}

bool identity_worker_key(Db *db, const Places *places, KeyPair *key, GError **error)
{
    g_autofree char *where = g_strconcat(g_get_host_name(), places->state, NULL);
    g_autofree char *name = places->database ? g_strdup_printf("local-worker-%.8s", digest_of(where, strlen(where)).hex)
                                             : g_strdup("local-worker");
    return recall_or_make(db, places->worker, key, error) && admit(db, key, name, "worker", error);
}
