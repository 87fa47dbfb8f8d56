/* The daemon's certificate. */
#pragma once

#include "common/error.h"

typedef struct {
    char *certificate; /* PEM */
    char *key;         /* PEM */
    char *pin;         /* of the public key, in libcurl's form */
    bool self_signed;
} Tls;

/* The caller owns these. tls_load_own() makes a certificate in `state` the first time. */
Tls *tls_load(const char *certificate_path, const char *key_path, GError **error);
Tls *tls_load_own(const char *state, GError **error);
void tls_free(Tls *tls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tls, tls_free)
