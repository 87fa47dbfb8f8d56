#include "server/auth/tls.h"

#include <openssl/pem.h>
#include <openssl/sha.h>
#include <openssl/x509v3.h>
#include <stdint.h>

G_DEFINE_AUTOPTR_CLEANUP_FUNC(BIO, BIO_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(X509, X509_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_PKEY, EVP_PKEY_free)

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

static bool fill_certificate(X509 *certificate, EVP_PKEY *key)
{
    X509_NAME *name = X509_get_subject_name(certificate);
    g_autofree char *hosts = g_strdup_printf("DNS:%s,DNS:localhost,IP:127.0.0.1,IP:::1", g_get_host_name());
    X509_EXTENSION *alternatives = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, hosts);
    bool filled = alternatives && X509_set_version(certificate, X509_VERSION_3) &&
                  ASN1_INTEGER_set_int64(X509_get_serialNumber(certificate), g_get_real_time()) &&
                  X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
                  X509_time_adj_ex(X509_getm_notAfter(certificate), VALID_DAYS, 0, NULL) &&
                  X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"accelfarm", -1, -1, 0) &&
                  X509_set_issuer_name(certificate, name) && X509_set_pubkey(certificate, key) &&
                  X509_add_ext(certificate, alternatives, -1) && X509_sign(certificate, key, EVP_sha256());
    X509_EXTENSION_free(alternatives);
    return filled;
}

char *tls_generate(GError **error)
{
    g_autoptr(EVP_PKEY) key = EVP_EC_gen("P-256");
    g_autoptr(X509) certificate = X509_new();
    g_autoptr(BIO) text = BIO_new(BIO_s_mem());
    if (!key || !fill_certificate(certificate, key) || !PEM_write_bio_X509(text, certificate) ||
        !PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL) || BIO_write(text, "", 1) != 1)
        return fail_null(error, FARM_ERROR_SYSTEM,
                         "cannot make a TLS certificate; give one with --tls-cert and --tls-key");
    char *pem;
    BIO_get_mem_data(text, &pem);
    return g_strdup(pem);
}

void tls_free(Tls *tls)
{
    g_free(tls->certificate);
    g_free(tls->key);
    g_free(tls->pin);
    g_free(tls);
}
