/* The region and the credentials for a bucket, found where AWS's own tools find them. Credentials are renewed before
 * they expire. Any thread may call any function except aws_free(). */
#pragma once

#include "server/store/aws_sources.h"

typedef struct Aws Aws;

/* Fails if there are no credentials. Borrows `stop`, which may be NULL. The caller owns the result. */
Aws *aws_open(const Latch *stop, GError **error);
void aws_free(Aws *aws);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Aws, aws_free)

/* The bucket's URL, with a final slash. The caller owns it. */
char *aws_bucket_url(const Aws *aws, const char *bucket);
const char *aws_region(const Aws *aws);

/* The caller owns a reference. Fails, with FARM_ERROR_UNREACHABLE, only once the last key has expired. */
AwsKey *aws_key(Aws *aws, GError **error);

/* Notes that the service no longer takes `key`, and says whether another may be had. */
bool aws_note_refusal(Aws *aws, const AwsKey *key);
