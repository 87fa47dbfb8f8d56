/* What `accelfarm cache save` keeps under a key: one blob that lists files, folders and links, each folder first.
 *
 * An item is "KIND MODE SECONDS NANOSECONDS SIZE\0PATH\0VALUE\0". KIND is f, d or l, and the numbers are decimal. VALUE
 * is a link's target, or a file's chunks run together: each is its digest, and then its size as 6 hex digits. Any
 * thread may call these.
 */
#pragma once

#include "common/bounds.h"
#include "common/digest_memo.h"

#define MAX_CHUNK_SIZE (2 * MIB)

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
    size_t chunk_count;
} Listed;

void listing_append_chunk(GString *value, const FilePart *chunk);
void listing_append(GString *listing, const char *path, const struct stat *status, const char *value);

/* An array of Listed, which borrow from `listing`. Each path is one for which path_is_inside() holds, and
 * each file's chunks add up to its size. */
GArray *listing_parse(GBytes *listing, GError **error);

FilePart listed_chunk(const Listed *item, size_t index);

/* The digests of all chunks, each once, in the order of their first use, as a text list that the caller owns. */
GPtrArray *listing_chunks(const GArray *items);
