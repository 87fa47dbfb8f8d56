#include "server/auth/tls.h"

#include "common/attest/certificate.h"

#include <openssl/pem.h>
#include <openssl/sha.h>
#include <stdint.h>

/* Clients pin the key, so the dates matter only to tools that are given the certificate to trust. */
#define VALID_DAYS (20 * 365)

static char *pin_of(const X509 *certificate)
{
    uint8_t *der = NULL, digest[SHA256_DIGEST_LENGTH];
    int size = i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &der);
    SHA256(der, (size_t)MAX(size, 0), digest);
    OPENSSL_free(der);
    g_autofree char *encoded = g_base64_encode(digest, sizeof digest);
    return g_strconcat("sha256//", encoded, NULL);
}

Tls *tls_parse(const char *pem, const char *key, const char *origin, GError **error)
{
    g_autoptr(Tls) tls = g_new(Tls, 1);
    *tls = (Tls){g_strdup(pem), g_strdup(key)};
    g_autoptr(BIO) text = BIO_new_mem_buf(tls->certificate, -1);
    g_autoptr(X509) certificate = PEM_read_bio_X509(text, NULL, NULL, NULL);
    if (!certificate)
        return fail_null(error, FARM_ERROR_INVALID, "'%s' holds no certificate in PEM form", origin);
    tls->pin = pin_of(certificate);
    tls->self_signed = X509_self_signed(certificate, 0) == 1;
    return g_steal_pointer(&tls);
}

Tls *tls_load(const char *certificate_path, const char *key_path, GError **error)
{
    g_autofree char *pem = NULL;
    g_autofree char *key = NULL;
    return g_file_get_contents(certificate_path, &pem, NULL, error) && g_file_get_contents(key_path, &key, NULL, error)
               ? tls_parse(pem, key, certificate_path, error)
               : NULL;
}

char *tls_generate(GError **error)
{
    g_autofree char *hosts = g_strdup_printf("DNS:%s,DNS:localhost,IP:127.0.0.1,IP:::1", g_get_host_name());
    g_autoptr(EVP_PKEY) key = certificate_new_key();
    g_autoptr(X509) certificate = certificate_make(&(CertificateOrder){"accelfarm", hosts, VALID_DAYS}, key);
    char *pem = certificate_pem(certificate, key);
    if (!pem)
        fail(error, FARM_ERROR_SYSTEM, "cannot make a TLS certificate; give one with --tls-cert and --tls-key");
    return pem;
}

void tls_free(Tls *tls)
{
    g_free(tls->certificate);
    g_free(tls->key);
    g_free(tls->pin);
    g_free(tls);
}
