/* Merkle directories: names, executable bits, links and empty folders, without times or owners.
 *
 * A folder is one blob of entries sorted by the bytes of their names. Each is "KIND NAME\0VALUE\0", where KIND is
 * file, exec, dir or link, and VALUE is a digest or the link's target. Every tree has exactly one encoding.
 */
#pragma once

#include "common/content/store.h"

typedef enum {
    TREE_FILE,
    TREE_EXECUTABLE,
    TREE_FOLDER,
    TREE_LINK,
} TreeKind;

typedef struct {
    TreeKind kind;
    char *path;    /* a name within one folder, or from the root in a listing */
    Digest digest; /* unless it is a link */
    char *target;  /* of a link */
} TreeEntry;

/* An array of TreeEntry that owns its entries. Adding copies `path` and `value`, which is as in the encoding. */
GPtrArray *tree_entries_new(void);
TreeEntry *tree_entries_add(GPtrArray *entries, TreeKind kind, const char *path, const char *value);
const TreeEntry *tree_entries_find(const GPtrArray *entries, const char *path);
bool tree_entry_is_file(const TreeEntry *entry);

/* Sorts `entries`. The caller owns the result. */
GBytes *tree_encode(GPtrArray *entries);
GPtrArray *tree_decode(GBytes *folder, GError **error);

/* Makes the blobs that `digests` names, as hex strings, readable in the store, or fails. */
typedef bool (*TreeFetch)(GPtrArray *digests, void *context, GError **error);

/* Every entry below `root`, each folder before what it holds. Calls `fetch` once per level, and fails past the limits
 * on a tree's size. The caller owns the result. */
GPtrArray *tree_list(Store *store, const Digest *root, TreeFetch fetch, void *context, GError **error);

/* The same for a caller that bounds its memory: `afford` hears of what the listing takes, in parts, and may refuse. */
typedef bool (*TreeAfford)(int64_t bytes, void *context, GError **error);
GPtrArray *tree_list_within(Store *store, const Digest *root, TreeFetch fetch, TreeAfford afford, void *context,
                            GError **error);

/* The digests of the files in a listing, each once and sorted, borrowed from it. */
GPtrArray *tree_file_digests(const GPtrArray *listing);
