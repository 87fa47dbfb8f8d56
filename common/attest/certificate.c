#include "common/attest/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <stdbool.h>
#include <stdint.h>

EVP_PKEY *certificate_new_key(void)
{
    return EVP_EC_gen("P-256");
}

static bool extend(X509 *certificate, X509V3_CTX *context, int kind, const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, context, kind, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Python from 3.13 wants the key's uses and identifiers in a chain. */
static bool add_extensions(X509 *certificate, const CertificateOrder *order)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, order->issuer ? order->issuer : certificate, certificate, NULL, NULL, 0);
    if (!order->hosts)
        return extend(certificate, &context, NID_basic_constraints, "critical,CA:TRUE") &&
               extend(certificate, &context, NID_key_usage, "critical,keyCertSign") &&
               extend(certificate, &context, NID_subject_key_identifier, "hash");
    return extend(certificate, &context, NID_subject_alt_name, order->hosts) &&
           (!order->issuer || extend(certificate, &context, NID_authority_key_identifier, "keyid:always"));
}

X509 *certificate_make(const CertificateOrder *order, EVP_PKEY *key)
{
    g_autoptr(X509) certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    bool made = key && X509_set_version(certificate, X509_VERSION_3) &&
                ASN1_INTEGER_set_int64(X509_get_serialNumber(certificate), g_get_real_time()) &&
                X509_time_adj_ex(X509_getm_notBefore(certificate), -1, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(certificate), order->days, 0, NULL) &&
                X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)order->name, -1, -1, 0) &&
                X509_set_issuer_name(certificate, order->issuer ? X509_get_subject_name(order->issuer) : name) &&
                X509_set_pubkey(certificate, key) && add_extensions(certificate, order) &&
                X509_sign(certificate, key, EVP_sha256());
    return made ? g_steal_pointer(&certificate) : NULL;
}

char *certificate_pem(X509 *certificate, EVP_PKEY *key)
{
    g_autoptr(BIO) text = BIO_new(BIO_s_mem());
    if (!certificate || !PEM_write_bio_X509(text, certificate) ||
        (key && !PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL)))
        return NULL;
    char *pem;
    long size = BIO_get_mem_data(text, &pem);
    return g_strndup(pem, (size_t)size);
}
