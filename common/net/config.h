/* client.json: where a farm is, how to recognise it, and the key to sign with. Never changed after it is made. */
#pragma once

#include "common/attest/key.h"
#include "common/base/json.h"
#include "common/content/digest.h"

typedef struct {
    char *origin; /* the file or variable that it came from */
    char *url;    /* without a final slash */
    KeyPair key;
    PublicKey farm_key;
    char *tls_pin; /* or NULL, to trust the system's authorities */
    char *token;   /* if set, it stands in for the two keys */
} Config;

/* The caller owns what these return. `default_key` may be NULL, and stands in where the text has no key. */
Config *config_parse(GBytes *text, const char *origin, const char *default_key, GError **error);
Config *config_load(const char *path, GError **error);
/* The user's own, from the environment or the usual places. */
Config *config_find(GError **error);

/* For the CI cache: ACCELFARM_URL, ACCELFARM_TOKEN and ACCELFARM_TLS_PIN where they are set, else config_find(). */
Config *config_find_for_cache(bool needs_token, GError **error);

/* Either of `key` and `tls_pin` may be NULL. */
json_t *config_describe(const char *url, const KeyPair *key, const PublicKey *farm_key, const char *tls_pin);

/* Equal for configs that reach one farm with one key. */
Digest config_digest(const Config *config);

bool config_check_url(const char *url, GError **error);

bool config_is_loopback(const char *host);

void config_free(Config *config);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Config, config_free)
