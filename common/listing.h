/* What `accelfarm cache save` keeps under a key: one blob that lists files, folders and links, each folder first.
 *
 * An item is "KIND MODE SECONDS NANOSECONDS SIZE\0PATH\0VALUE\0". KIND is f, d or l, the numbers are decimal, and VALUE
 * is a link's target, or the digests of a file's chunks, run together. Any thread may call these.
 */
#pragma once

#include "common/digest.h"

#include <sys/stat.h>

typedef enum {
    LISTED_FILE = 'f',
    LISTED_FOLDER = 'd',
    LISTED_LINK = 'l',
} ListedKind;

typedef struct {
    ListedKind kind;
    mode_t mode;
    struct timespec modified;
    int64_t size;
    const char *path;
    const char *value;
} Listed;

void listing_append(GString *listing, const char *path, const struct stat *status, const char *value);

/* An array of Listed, which borrow from `listing`. Each path is one for which path_is_inside() holds. */
GArray *listing_parse(GBytes *listing, GError **error);

size_t listed_chunk_count(const Listed *item);
Digest listed_chunk(const Listed *item, size_t index);

/* The digests of all chunks, each once, in the order of their first use, as a text list that the caller owns. */
GPtrArray *listing_chunks(const GArray *items);
