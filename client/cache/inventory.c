#include "client/cache/inventory.h"

#include "client/cache/chunker.h"
#include "client/cache/crew.h"
#include "client/cache/walk.h"
#include "common/path.h"
#include "common/store.h"

#include <stdio.h>

/* How many items the walk goes ahead, so that several files can be read at once. */
#define WINDOW 2048

typedef struct {
    const char *path;
    struct stat status;
    char *target;  /* of a link */
    GArray *parts; /* of a file, once they are known */
} Item;

typedef struct {
    Inventory *inventory;
    int root;
    const Chunker *chunker;
    GArray *window; /* of Item */
} Taking;

static void item_clear(void *data)
{
    Item *item = data;
    g_free(item->target);
    g_clear_pointer(&item->parts, g_array_unref);
}

static void add_piece(Inventory *inventory, Piece piece)
{
    if (g_hash_table_contains(inventory->by_digest, piece.digest.hex))
        return;
    Piece *copy = g_memdup2(&piece, sizeof piece);
    g_ptr_array_add(inventory->pieces, copy);
    g_hash_table_insert(inventory->by_digest, copy->digest.hex, copy);
    inventory->footprint += store_footprint((int64_t)piece.size);
}

static void list_item(Inventory *inventory, const Item *item)
{
    g_autoptr(GString) value = g_string_new(item->target);
    int64_t offset = 0;
    for (unsigned i = 0; item->parts && i < item->parts->len; i++) {
        const FilePart *part = &g_array_index(item->parts, FilePart, i);
        add_piece(inventory, (Piece){part->digest, item->path, offset, part->size});
        listing_append_chunk(value, part);
        offset += part->size;
    }
    listing_append(inventory->listing, item->path, &item->status, value->str);
    inventory->files += S_ISREG(item->status.st_mode);
    inventory->size += offset;
}

static bool cut_file(unsigned index, void *context, GError **error)
{
    const Taking *taking = context;
    Item *item = &g_array_index(taking->window, Item, index);
    if (!S_ISREG(item->status.st_mode) || (item->parts = chunker_recall(taking->chunker, &item->status)))
        return true;
    auto_fd int parent = fs_open_parent_inside(taking->root, item->path, false, error);
    return parent >= 0 && (item->parts = chunker_read(taking->chunker, parent, item->path, &item->status, error));
}

static bool list_window(Taking *taking, GError **error)
{
    if (!crew_run(taking->window->len, cut_file, taking, error))
        return false;
    for (unsigned i = 0; i < taking->window->len; i++)
        list_item(taking->inventory, &g_array_index(taking->window, Item, i));
    g_array_set_size(taking->window, 0);
    return taking->inventory->listing->len <= MAX_DIRECTORY_SIZE ||
           fail(error, FARM_ERROR_TOO_LARGE,
                "the list of the first %" G_GINT64_FORMAT " files is larger than 64 MiB; save them under several keys",
                taking->inventory->files);
}

static bool note_found(const Found *found, void *context, GError **error)
{
    Taking *taking = context;
    mode_t mode = found->status.st_mode;
    if (!S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode)) {
        g_autofree char *shown = text_printable(found->path);
        fprintf(stderr, "accelfarm: leaving out '%s', which is a socket, a pipe or a device\n", shown);
        return true;
    }
    Item item = {g_string_chunk_insert(taking->inventory->paths, found->path), found->status};
    if (S_ISLNK(mode) && !(item.target = fs_read_link(found->parent, path_name(found->path), error)))
        return false;
    g_array_append_val(taking->window, item);
    return taking->window->len < WINDOW || list_window(taking, error);
}

static bool is_covered(Words paths, size_t index)
{
    for (size_t i = 0; paths[i]; i++) {
        const char *rest = path_below(paths[index], paths[i]);
        if (rest && (*rest || i < index))
            return true;
    }
    return false;
}

/* A link that was named is more likely meant as what it leads to than one that was found. */
static void warn_of_link(int root, const char *path)
{
    g_autofree char *target = fs_read_link(root, path, NULL);
    g_autofree char *shown = text_printable(path);
    if (target)
        fprintf(stderr, "accelfarm: '%s' is a link, and is saved without what it leads to\n", shown);
}

static bool list_paths(Taking *taking, Words paths, GError **error)
{
    strv_each (path, paths)
        warn_of_link(taking->root, path);
    for (size_t i = 0; paths[i]; i++)
        if (!is_covered(paths, i) && !walk_below(taking->root, paths[i], note_found, taking, error))
            return false;
    return list_window(taking, error);
}

Inventory *inventory_take(int root, Words paths, DigestMemo *memo, GError **error)
{
    g_autoptr(Inventory) inventory = g_new(Inventory, 1);
    *inventory =
        (Inventory){g_string_new(NULL), .pieces = g_ptr_array_new_with_free_func(g_free),
                    .by_digest = g_hash_table_new(g_str_hash, g_str_equal), .paths = g_string_chunk_new(64 * KIB)};
    g_autoptr(Chunker) chunker = chunker_new(memo);
    g_autoptr(GArray) window = g_array_new(false, false, sizeof(Item));
    g_array_set_clear_func(window, item_clear);
    g_autoptr(GError) cause = NULL;
    if (!list_paths(&(Taking){inventory, root, chunker, window}, paths, &cause)) {
        fail_as(error, FARM_ERROR_INVALID, &cause);
        return NULL;
    }
    inventory->digest = digest_of(inventory->listing->str, inventory->listing->len);
    add_piece(inventory, (Piece){inventory->digest, .size = inventory->listing->len});
    return g_steal_pointer(&inventory);
}

void inventory_free(Inventory *inventory)
{
    g_string_chunk_free(inventory->paths);
    g_hash_table_unref(inventory->by_digest);
    g_ptr_array_unref(inventory->pieces);
    g_string_free(inventory->listing, true);
    g_free(inventory);
}
