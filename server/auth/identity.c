#include "server/auth/identity.h"

#include "common/net/config.h"
#include "server/db/cache.h"
#include "server/db/keys.h"
#include "server/db/settings.h"
#include "server/store/state.h"

#include <stdio.h>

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

static bool is_accepted(const json_t *row)
{
    return json_is_object(row) && json_int(row, "revoked_at") == 0;
}

static bool recall_or_make(Db *db, const char *path, KeyPair *key, GError **error)
{
    g_autoptr(Config) config = config_load(path, NULL);
    g_autoptr(json_t) known = config ? keys_find(db, config->key.public_key.hex, error) : json_null();
    *key = config && is_accepted(known) ? config->key : key_generate();
    return known;
}

/* Another daemon may be admitting the same key, so only one that still is unknown displaces its namesake. */
static bool admit(Db *db, const KeyPair *key, const char *name, const char *role, GError **error)
{
    NewKey wanted = {key->public_key.hex, DEFAULT_NAMESPACE, name, role, MAIN_SCOPE, 0, "key"};
    if (keys_add(db, &wanted, NULL))
        return true;
    g_autoptr(json_t) known = keys_find(db, key->public_key.hex, error);
    if (!json_is_null(known))
        return known;
    return db_discard(keys_revoke(db, DEFAULT_NAMESPACE, NULL, name, error)) && keys_add(db, &wanted, error);
}

static bool share_owner_key(Db *db, KeyPair *key, GError **error)
{
    KeyPair shared = *key;
    g_autoptr(json_t) known =
        agree_on(db, SETTING_OWNER_KEY, &shared, error) ? keys_find(db, shared.public_key.hex, error) : NULL;
    if (!json_int(known, "revoked_at")) {
        *key = shared;
        return known;
    }
    g_autofree char *revoked = key_seed_hex(&shared);
    return settings_drop(db, SETTING_OWNER_KEY, revoked, error) && agree_on(db, SETTING_OWNER_KEY, key, error);
}

bool identity_owner_key(Db *db, const Options *options, const char *path, KeyPair *key, GError **error)
{
    return recall_or_make(db, path, key, error) && (!options->database || share_owner_key(db, key, error)) &&
           admit(db, key, "owner", "admin", error);
}

bool identity_worker_key(Db *db, const Options *options, const char *path, KeyPair *key, GError **error)
{
    g_autofree char *where = g_strconcat(g_get_host_name(), options->state, NULL);
    g_autofree char *name = options->database
                                ? g_strdup_printf("local-worker-%.8s", digest_of(where, strlen(where)).hex)
                                : g_strdup("local-worker");
    return recall_or_make(db, path, key, error) && admit(db, key, name, "worker", error);
}

bool identity_rotate(const Options *options, GError **error)
{
    if (!options->subject || !g_strv_contains(WORDS(SETTING_SIGNING_KEY, SETTING_CERTIFICATE), options->subject))
        return fail(error, FARM_ERROR_INVALID, "'rotate' takes " SETTING_SIGNING_KEY " or " SETTING_CERTIFICATE);
    g_auto(Farm) farm = {0};
    if (!state_check(options, error) || !state_open(options, NULL, &farm, error) ||
        !settings_drop(farm.db, options->subject, NULL, error))
        return false;
    printf("Restart every daemon. Then copy '%s' from the owner's client.json into every other.\n",
           g_str_equal(options->subject, SETTING_SIGNING_KEY) ? "farm_key" : "tls_pin");
    return true;
}
