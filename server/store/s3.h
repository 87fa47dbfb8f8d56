/* Signed requests to one S3 bucket, many at a time. Any thread may call any function except s3_free(). */
#pragma once

#include "common/base/latch.h"
#include "common/content/store.h"

typedef struct S3 S3;

/* See aws.h for the endpoint and the credentials. Borrows `stop`, which ends calls and may be
 * NULL. The caller owns the result. */
S3 *s3_open(const char *bucket, const Latch *stop, GError **error);
void s3_free(S3 *s3);

typedef struct {
    const char *method;
    char *target; /* the key and any query, encoded and sorted as the signature wants them; the call owns it */

    /* What to send, where `digest` is set: `text`, or else that part of a file. */
    Digest digest;
    const char *text;
    int file;
    int64_t offset;
    int64_t size;

    Store *store;       /* where it is set, a successful reply goes into a new file there */
    bool may_be_denied; /* "access denied" is then no failure, and leaves the status 403 */

    long status;
    GString *reply;
    TempFile *received;
    char *etag;
} S3Call;

/* An array of S3Call that frees what they own. */
GArray *s3_calls_new(void);

/* Tries each for some seconds while the service is away, and then fails with FARM_ERROR_UNREACHABLE. A missing key is
 * no failure: its call has the status 404. */
bool s3_run(S3 *s3, GArray *calls, GError **error);
