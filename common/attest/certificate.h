/* X.509 certificates. Any thread may call these. The caller owns what is returned, which is NULL on failure. */
#pragma once

#include <glib.h>
#include <openssl/x509.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)

typedef struct {
    const char *name;
    const char *hosts; /* such as "DNS:localhost,IP:127.0.0.1"; NULL for one that signs others */
    int days;
    X509 *issuer; /* which has the same key; NULL for one that signs itself */
} CertificateOrder;

EVP_PKEY *certificate_new_key(void);
X509 *certificate_make(const CertificateOrder *order, EVP_PKEY *key);

/* `key` follows the certificate, unless it is NULL. */
char *certificate_pem(X509 *certificate, EVP_PKEY *key);
