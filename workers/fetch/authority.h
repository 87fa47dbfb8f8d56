/* A certificate authority that only one job trusts, so that its proxy can read what the job asks of https addresses.
 *
 * Its key never leaves this process. Any thread may call any function except authority_free().
 */
#pragma once

#include "common/base/error.h"

#include <openssl/ssl.h>

typedef struct Authority Authority;

/* The caller owns what these return. */
Authority *authority_new(GError **error);
char *authority_pem(const Authority *authority);
/* The server's side of a connection to `host`, or NULL. */
SSL *authority_pose_as(const Authority *authority, const char *host);

void authority_free(Authority *authority);
