/* The daemon's certificate. */
#pragma once

#include "common/base/error.h"

typedef struct {
    char *certificate; /* PEM */
    char *key;         /* PEM */
    char *pin;         /* of the public key, in libcurl's form */
    bool self_signed;
} Tls;

/* The caller owns these. `origin` is for the error. tls_generate() gives a new certificate and its key, in PEM. */
Tls *tls_load(const char *certificate_path, const char *key_path, GError **error);
Tls *tls_parse(const char *pem, const char *key, const char *origin, GError **error);
char *tls_generate(GError **error);
void tls_free(Tls *tls);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Tls, tls_free)
