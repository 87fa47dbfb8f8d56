/* What `accelfarm cache save` keeps under a key: one blob that lists files, folders and links, each folder first.
 *
 * An item is "KIND MODE SECONDS NANOSECONDS SIZE\0PATH\0VALUE\0". KIND is a ListedKind, and the numbers are decimal.
 * VALUE is a link's target, or a file's chunks run together: each is its digest, and then its size as 6 hex digits. A
 * hole stands among them as 62 zeros, and then its size as 8 hex digits. The VALUE of a hard link is the position of an
 * earlier item, counted from 0, which it is another name of. Any thread may call these.
 */
#pragma once

#include "common/base/bounds.h"
#include "common/content/digest_memo.h"

#define MAX_CHUNK_SIZE (2 * MIB)
#define MAX_HOLE_SIZE (2 * GIB)

typedef enum {
    LISTED_FILE = 'f',
    LISTED_FOLDER = 'd',
    LISTED_LINK = 'l',
    LISTED_PIPE = 'p',
    LISTED_HARD_LINK = 'h',
} ListedKind;

typedef struct {
    ListedKind kind;
    mode_t mode;
    struct timespec modified;
    int64_t size;
    const char *path;
    const char *value;
    size_t chunk_count; /* holes included */
    bool is_sparse;     /* a hole is among the chunks */
    unsigned first;     /* for a hard link: the index of an earlier item, which is neither one nor a folder */
} Listed;

FilePart listing_hole(uint32_t size);
bool listing_is_hole(const FilePart *chunk);

void listing_append_chunk(GString *value, const FilePart *chunk);
void listing_append(GString *listing, const char *path, const struct stat *status, const char *value);
void listing_append_hard_link(GString *listing, const char *path, unsigned first);

/* An array of Listed, which borrow from `listing`. Each path is one for which path_is_inside() holds, and
 * each file's chunks add up to its size. */
GArray *listing_parse(GBytes *listing, GError **error);

FilePart listed_chunk(const Listed *item, size_t index);
/* All of them, as an array that the caller owns. */
GArray *listed_parts(const Listed *item);

/* The digests of all chunks but holes, each once, in the order of their first use. The caller owns this text list. */
GPtrArray *listing_chunks(const GArray *items);
