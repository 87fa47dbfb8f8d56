#include "common/net/authorities.h"

#include "common/base/text.h"

#include <unistd.h>

static void *find_for_system(void *unused G_GNUC_UNUSED)
{
    /* Debian's, Red Hat's old and new, SUSE's and Alpine's. */
    static const char *const places[] = {"/etc/ssl/certs/ca-certificates.crt",
                                         "/etc/pki/tls/certs/ca-bundle.crt",
                                         "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",
                                         "/etc/ssl/ca-bundle.pem",
                                         "/etc/ssl/cert.pem",
                                         NULL};
    strv_each (path, places)
        if (access(path, R_OK) == 0)
            return (void *)path;
    return NULL;
}

void authorities_apply(CURL *curl, const char *variable)
{
    static GOnce once = G_ONCE_INIT;
    const char *file = variable ? g_getenv(variable) : NULL;
    file = file && *file ? file : g_getenv("SSL_CERT_FILE");
    file = file && *file ? file : g_once(&once, find_for_system, NULL);
    if (file)
        curl_easy_setopt(curl, CURLOPT_CAINFO, file);
}
