#include "server/auth/token.h"

#include "common/base/text.h"
#include "common/content/digest.h"

#include <string.h>

char *token_generate(void)
{
    g_autofree char *secret = text_random_hex(32);
    return g_strconcat("accelfarm_", secret, NULL);
}

/* A token is 256 random bits, so a slow hash would add nothing. */
char *token_id(const char *token)
{
    return g_strconcat("token:", digest_of(token, strlen(token)).hex, NULL);
}

static const char *after_scheme(const char *authorization, const char *scheme)
{
    size_t length = strlen(scheme);
    const char *rest = g_ascii_strncasecmp(authorization, scheme, length) == 0 ? authorization + length : NULL;
    return rest ? rest + strspn(rest, " ") : NULL;
}

char *token_from_header(const char *authorization)
{
    const char *basic = after_scheme(authorization, "Basic ");
    if (!basic)
        return g_strdup(after_scheme(authorization, "Bearer "));
    size_t size;
    g_autofree char *pair = (char *)g_base64_decode(basic, &size);
    const char *colon = memchr(pair, ':', size);
    return colon ? g_strndup(colon + 1, size - (size_t)(colon + 1 - pair)) : NULL;
}
