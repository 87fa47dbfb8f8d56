#include "client/cache/inventory.h"

#include "client/cache/crew.h"
#include "client/cache/walk.h"
#include "client/cache/warning.h"
#include "common/path.h"
#include "common/store.h"

#include <string.h>

#define MAX_REFRESHES 3

typedef struct {
    const char *path;
    struct stat status;
    const char *target; /* of a link */
    GArray *parts;      /* of a file, once they are known */
    unsigned first;     /* the item with the first name of its inode */
    unsigned position;  /* in the listing */
    unsigned refreshes;
    bool is_left_out;
} Item;

static void item_clear(void *item)
{
    g_clear_pointer(&((Item *)item)->parts, g_array_unref);
}

static Item *item_at(const Inventory *inventory, unsigned index)
{
    return &g_array_index(inventory->items, Item, index);
}

static void leave_out(Item *item, const char *reason)
{
    warning_print("leaving out '%s', which %s while it is being saved", item->path, reason);
    item->is_left_out = true;
}

static unsigned hash_inode(const void *item)
{
    return (unsigned)((const Item *)item)->status.st_ino;
}

/* A number alone could be that of a file that has been removed since. */
static gboolean is_same_inode(const void *a, const void *b)
{
    const struct stat *one = &((const Item *)a)->status, *other = &((const Item *)b)->status;
    return one->st_dev == other->st_dev && one->st_ino == other->st_ino && one->st_mode == other->st_mode &&
           one->st_size == other->st_size && memcmp(&one->st_mtim, &other->st_mtim, sizeof one->st_mtim) == 0;
}

static bool is_unread(const Inventory *inventory, unsigned index)
{
    const Item *item = item_at(inventory, index);
    return !item->is_left_out && S_ISREG(item->status.st_mode) && item->first == index && !item->parts;
}

/* Says whether any file is still to be read. */
static bool find_hard_links(Inventory *inventory)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(hash_inode, is_same_inode);
    bool any_unread = false;
    for (unsigned i = 0; i < inventory->items->len; i++) {
        Item *item = item_at(inventory, i);
        bool has_twin = !item->is_left_out && !S_ISDIR(item->status.st_mode) && item->status.st_nlink > 1;
        const Item *first = has_twin ? g_hash_table_lookup(firsts, item) : NULL;
        item->first = first ? first->first : i;
        if (has_twin && !first)
            g_hash_table_add(firsts, item);
        any_unread |= is_unread(inventory, i);
    }
    return any_unread;
}

static bool read_file(unsigned index, void *context, GError **error)
{
    const Inventory *inventory = context;
    Item *item = item_at(inventory, index);
    if (!is_unread(inventory, index) ||
        (item->refreshes == 0 && (item->parts = chunker_recall(inventory->chunker, &item->status))))
        return true;
    g_autoptr(GError) cause = NULL;
    item->parts = chunker_read(inventory->chunker, inventory->root, item->path, &item->status, &cause);
    if (error_is(cause, FARM_ERROR_NOT_FOUND))
        leave_out(item, "has vanished");
    else if (error_is(cause, FARM_ERROR_CONFLICT))
        leave_out(item, "keeps changing");
    else if (cause)
        return fail_with(error, &cause);
    return true;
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
        if (!listing_is_hole(part))
            add_piece(inventory, (Piece){part->digest, item->path, offset, part->size});
        listing_append_chunk(value, part);
        offset += part->size;
    }
    listing_append(inventory->listing, item->path, &item->status, value->str);
    inventory->size += offset;
}

static bool fail_too_many(int64_t count, GError **error)
{
    return fail(error, FARM_ERROR_TOO_LARGE,
                "the list of the first %" G_GINT64_FORMAT " files is larger than 64 MiB; save them under several keys",
                count);
}

static bool list_items(Inventory *inventory, GError **error)
{
    g_string_truncate(inventory->listing, 0);
    g_hash_table_remove_all(inventory->by_digest);
    g_ptr_array_set_size(inventory->pieces, 0);
    inventory->files = inventory->size = inventory->footprint = 0;
    for (unsigned i = 0, position = 0; i < inventory->items->len; i++) {
        Item *item = item_at(inventory, i);
        if (item->is_left_out)
            continue;
        item->position = position++;
        if (item->first == i)
            list_item(inventory, item);
        else
            listing_append_hard_link(inventory->listing, item->path, item_at(inventory, item->first)->position);
        inventory->files += S_ISREG(item->status.st_mode);
        if (inventory->listing->len > MAX_DIRECTORY_SIZE)
            return fail_too_many(inventory->files, error);
    }
    inventory->digest = digest_of(inventory->listing->str, inventory->listing->len);
    add_piece(inventory, (Piece){inventory->digest, .size = inventory->listing->len});
    return true;
}

/* Where the first name of a file has gone, or is now another file's, the next name is read in its place. */
static bool read_and_list(Inventory *inventory, GError **error)
{
    while (find_hard_links(inventory))
        if (!crew_run(inventory->items->len, read_file, inventory, error))
            return false;
    return list_items(inventory, error);
}

static bool note_found(const Found *found, void *context, GError **error)
{
    Inventory *inventory = context;
    mode_t mode = found->status.st_mode;
    if (S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode)) {
        warning_print("leaving out '%s', which is a socket or a device", found->path);
        return true;
    }
    Item item = {g_string_chunk_insert(inventory->strings, found->path), found->status,
                 found->target ? g_string_chunk_insert(inventory->strings, found->target) : NULL};
    g_array_append_val(inventory->items, item);
    /* Nothing has been listed yet, so this is the least that the listing can come to. */
    inventory->footprint += (int64_t)strlen(found->path) + (S_ISREG(mode) && found->status.st_size ? DIGEST_LENGTH : 0);
    return inventory->footprint <= MAX_DIRECTORY_SIZE || fail_too_many(inventory->items->len, error);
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

static bool find_items(Inventory *inventory, Words paths, GError **error)
{
    for (size_t i = 0; paths[i]; i++)
        if (!is_covered(paths, i) && !walk_below(inventory->root, paths[i], note_found, inventory, error))
            return false;
    return true;
}

Inventory *inventory_take(const Root *root, Words paths, DigestMemo *memo, GError **error)
{
    g_autoptr(Inventory) inventory = g_new(Inventory, 1);
    *inventory = (Inventory){g_string_new(NULL),
                             .pieces = g_ptr_array_new_with_free_func(g_free),
                             .by_digest = g_hash_table_new(g_str_hash, g_str_equal),
                             .root = root,
                             .chunker = chunker_new(memo),
                             .items = g_array_new(false, false, sizeof(Item)),
                             .strings = g_string_chunk_new(64 * KIB)};
    g_array_set_clear_func(inventory->items, item_clear);
    g_autoptr(GError) cause = NULL;
    if (find_items(inventory, paths, &cause) && read_and_list(inventory, &cause))
        return g_steal_pointer(&inventory);
    fail_as(error, FARM_ERROR_INVALID, &cause);
    return NULL;
}

bool inventory_refresh(Inventory *inventory, GHashTable *changed, GError **error)
{
    for (unsigned i = 0; i < inventory->items->len; i++) {
        Item *item = item_at(inventory, i);
        /* The other names of a file change with it. */
        if (item->is_left_out || !g_hash_table_contains(changed, item_at(inventory, item->first)->path))
            continue;
        item_clear(item);
        if (++item->refreshes > MAX_REFRESHES)
            leave_out(item, "keeps changing");
    }
    g_autoptr(GError) cause = NULL;
    return read_and_list(inventory, &cause) || fail_as(error, FARM_ERROR_INVALID, &cause);
}

void inventory_free(Inventory *inventory)
{
    g_string_chunk_free(inventory->strings);
    g_array_unref(inventory->items);
    chunker_free(inventory->chunker);
    g_hash_table_unref(inventory->by_digest);
    g_ptr_array_unref(inventory->pieces);
    g_string_free(inventory->listing, true);
    g_free(inventory);
}
