#include "workers/fetch/authority.h"

#include "common/attest/certificate.h"

/* Longer than any job. */
#define VALID_DAYS 7

G_DEFINE_AUTOPTR_CLEANUP_FUNC(SSL_CTX, SSL_CTX_free)

struct Authority {
    EVP_PKEY *key;
    X509 *certificate;
};

Authority *authority_new(GError **error)
{
    Authority *authority = g_new(Authority, 1);
    authority->key = certificate_new_key();
    authority->certificate =
        certificate_make(&(CertificateOrder){"one accelfarm job", NULL, VALID_DAYS}, authority->key);
    if (authority->certificate)
        return authority;
    authority_free(authority);
    return fail_null(error, FARM_ERROR_SYSTEM, "cannot make a certificate for the job's proxy");
}

char *authority_pem(const Authority *authority)
{
    return certificate_pem(authority->certificate, NULL);
}

SSL *authority_pose_as(const Authority *authority, const char *host)
{
    if (!g_regex_match_simple("^[\\w.:-]{1,253}\\z", host, G_REGEX_RAW, 0))
        return NULL;
    g_autofree char *hosts = g_strconcat(g_hostname_is_ip_address(host) ? "IP:" : "DNS:", host, NULL);
    g_autoptr(X509) certificate = certificate_make(
        &(CertificateOrder){"a job's proxy", hosts, VALID_DAYS, authority->certificate}, authority->key);
    g_autoptr(SSL_CTX) context = SSL_CTX_new(TLS_server_method());
    bool ready = context && certificate && SSL_CTX_use_certificate(context, certificate) == 1 &&
                 SSL_CTX_use_PrivateKey(context, authority->key) == 1 && SSL_CTX_set_num_tickets(context, 0) == 1;
    return ready ? SSL_new(context) : NULL;
}

void authority_free(Authority *authority)
{
    X509_free(authority->certificate);
    EVP_PKEY_free(authority->key);
    g_free(authority);
}
