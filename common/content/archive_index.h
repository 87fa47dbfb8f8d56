/* What `accelfarm cache save` keeps under a key: an archive index, one blob that names files, folders and links, each
 * folder first.
 *
 * An item is "KIND MODE SECONDS NANOSECONDS SIZE\0PATH\0VALUE\0". KIND is an ArchiveKind, and the numbers are decimal.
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
    ARCHIVE_FILE = 'f',
    ARCHIVE_FOLDER = 'd',
    ARCHIVE_LINK = 'l',
    ARCHIVE_PIPE = 'p',
    ARCHIVE_HARD_LINK = 'h',
} ArchiveKind;

typedef struct {
    ArchiveKind kind;
    mode_t mode;
    struct timespec modified;
    int64_t size;
    const char *path;
    const char *value;
    size_t chunk_count; /* holes included */
    bool is_sparse;     /* a hole is among the chunks */
    unsigned first;     /* for a hard link: the position of an earlier item, which is neither one nor a folder */
} ArchiveItem;

FilePart archive_hole(uint32_t size);
bool archive_is_hole(const FilePart *chunk);

void archive_index_append_chunk(GString *value, const FilePart *chunk);
void archive_index_append(GString *index, const char *path, const struct stat *status, const char *value);
void archive_index_append_hard_link(GString *index, const char *path, unsigned first);

/* An array of ArchiveItem, which borrow from `index`. Each path is one for which path_is_inside() holds, and
 * each file's chunks add up to its size. */
GArray *archive_index_parse(GBytes *index, GError **error);

FilePart archive_item_chunk(const ArchiveItem *item, size_t index);
/* All of them, as an array that the caller owns. */
GArray *archive_item_parts(const ArchiveItem *item);

/* The digests of all chunks but holes, each once, in the order of their first use. The caller owns this text list. */
GPtrArray *archive_index_chunks(const GArray *items);
