/* Blobs as objects in S3. An object's name is its blob's digest, a tag (see roster.h) and a random part.
 *
 * `blobs` are arrays of rows as in db/blobs.h, some dozens at a time. Any thread may call any function except
 * bucket_free().
 */
#pragma once

#include "common/base/json.h"
#include "common/base/latch.h"
#include "common/content/store.h"

typedef struct Bucket Bucket;

/* `url` is s3://BUCKET/PREFIX. Borrows `stop`, and `store`, which only blobs' uploads and downloads need.
 * The caller owns the result. */
Bucket *bucket_open(const char *url, Store *store, const Latch *stop, GError **error);
void bucket_free(Bucket *bucket);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Bucket, bucket_free)

/* In a normal form. */
const char *bucket_url(const Bucket *bucket);

/* The tag for new objects; and that of an object, which the caller owns. The oldest objects have the tag "". */
#define BUCKET_TAG_LENGTH 16
void bucket_set_tag(Bucket *bucket, const char *tag);
char *bucket_tag_of(const char *object);

/* Writes and removes an object, to show that the bucket and the credentials are good. */
bool bucket_try(Bucket *bucket, GError **error);

/* Uploads each "digest" from the store, and sets its "object" and "size". A missing or damaged one gets no object. */
bool bucket_put(Bucket *bucket, json_t *blobs, GError **error);

/* Downloads each "object"; with `keep`, into the store. Sets "lost" on one that is missing or damaged. */
bool bucket_get(Bucket *bucket, json_t *blobs, bool keep, GError **error);

bool bucket_delete(Bucket *bucket, const json_t *blobs, GError **error);

/* Rows of "object", "digest" and "written_at" for a page of the objects after `*last`, which starts as NULL and which
 * the caller frees. Sets `*last` to NULL after the final page. */
json_t *bucket_list(Bucket *bucket, char **last, GError **error);

/* Sets `*used` to whether the prefix holds a blob or a card of any farm. */
bool bucket_is_used(Bucket *bucket, bool *used, GError **error);

/* The cards of roster.h: an object of them by id, each with its "written_at", which the caller owns. Writing NULL
 * removes one. */
json_t *bucket_read_cards(Bucket *bucket, GError **error);
bool bucket_write_card(Bucket *bucket, const char *id, const json_t *card, GError **error);
