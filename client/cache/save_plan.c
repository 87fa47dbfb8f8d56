#include "client/cache/save_plan.h"

#include "client/cache/walk.h"
#include "client/cli/cli.h"
#include "common/base/parallel_for.h"
#include "common/base/path.h"
#include "common/content/store.h"

#include <string.h>

#define MAX_REFRESHES 3

typedef struct {
    const char *path;
    struct stat status;
    const char *target; /* of a link */
    GArray *parts;      /* of a file, once they are known */
    unsigned first;     /* the item with the first name of its inode */
    unsigned position;  /* in the index */
    unsigned refreshes;
    bool is_left_out;
} Item;

static void item_clear(void *item)
{
    g_clear_pointer(&((Item *)item)->parts, g_array_unref);
}

static Item *item_at(const SavePlan *plan, unsigned index)
{
    return &g_array_index(plan->items, Item, index);
}

static void leave_out(Item *item, const char *reason)
{
    cli_warn("leaving out '%s', which %s while it is being saved", item->path, reason);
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

static bool is_unread(const SavePlan *plan, unsigned index)
{
    const Item *item = item_at(plan, index);
    return !item->is_left_out && S_ISREG(item->status.st_mode) && item->first == index && !item->parts;
}

/* Says whether any file is still to be read. */
static bool find_hard_links(SavePlan *plan)
{
    g_autoptr(GHashTable) firsts = g_hash_table_new(hash_inode, is_same_inode);
    bool any_unread = false;
    array_each (Item, item, plan->items) {
        bool has_twin = !item->is_left_out && !S_ISDIR(item->status.st_mode) && item->status.st_nlink > 1;
        const Item *first = has_twin ? g_hash_table_lookup(firsts, item) : NULL;
        item->first = first ? first->first : item_index;
        if (has_twin && !first)
            g_hash_table_add(firsts, item);
        any_unread |= is_unread(plan, item_index);
    }
    return any_unread;
}

static bool read_file(unsigned index, void *context, GError **error)
{
    const SavePlan *plan = context;
    Item *item = item_at(plan, index);
    if (!is_unread(plan, index) ||
        (item->refreshes == 0 && (item->parts = chunker_recall(&plan->chunker, &item->status))))
        return true;
    g_autoptr(GError) cause = NULL;
    item->parts = chunker_read(&plan->chunker, plan->root, item->path, &item->status, &cause);
    if (error_is(cause, FARM_ERROR_NOT_FOUND))
        leave_out(item, "has vanished");
    else if (error_is(cause, FARM_ERROR_CONFLICT))
        leave_out(item, "keeps changing");
    else if (cause)
        return fail_with(error, &cause);
    return true;
}

static void add_piece(SavePlan *plan, Piece piece)
{
    if (g_hash_table_contains(plan->by_digest, piece.digest.hex))
        return;
    Piece *copy = g_memdup2(&piece, sizeof piece);
    g_ptr_array_add(plan->pieces, copy);
    g_hash_table_insert(plan->by_digest, copy->digest.hex, copy);
    plan->footprint += store_footprint((int64_t)piece.size);
}

static void index_item(SavePlan *plan, const Item *item)
{
    g_autoptr(GString) value = g_string_new(item->target);
    int64_t offset = 0;
    for (unsigned i = 0; item->parts && i < item->parts->len; i++) {
        const FilePart *part = &g_array_index(item->parts, FilePart, i);
        if (!archive_is_hole(part))
            add_piece(plan, (Piece){part->digest, item->path, offset, part->size});
        archive_index_append_chunk(value, part);
        offset += part->size;
    }
    archive_index_append(plan->index, item->path, &item->status, value->str);
    plan->size += offset;
}

static bool fail_too_many(int64_t count, GError **error)
{
    return fail(error, FARM_ERROR_TOO_LARGE,
                "the list of the first %" G_GINT64_FORMAT " files is larger than 64 MiB; save them under several keys",
                count);
}

static bool index_items(SavePlan *plan, GError **error)
{
    g_string_truncate(plan->index, 0);
    g_hash_table_remove_all(plan->by_digest);
    g_ptr_array_set_size(plan->pieces, 0);
    plan->files = plan->size = plan->footprint = 0;
    for (unsigned i = 0, position = 0; i < plan->items->len; i++) {
        Item *item = item_at(plan, i);
        if (item->is_left_out)
            continue;
        item->position = position++;
        if (item->first == i)
            index_item(plan, item);
        else
            archive_index_append_hard_link(plan->index, item->path, item_at(plan, item->first)->position);
        plan->files += S_ISREG(item->status.st_mode);
        if (plan->index->len > MAX_DIRECTORY_SIZE)
            return fail_too_many(plan->files, error);
    }
    plan->digest = digest_of(plan->index->str, plan->index->len);
    add_piece(plan, (Piece){plan->digest, .size = plan->index->len});
    return true;
}

/* Where the first name of a file has gone, or is now another file's, the next name is read in its place. */
static bool read_and_index(SavePlan *plan, GError **error)
{
    while (find_hard_links(plan))
        if (!parallel_for(plan->items->len, parallel_for_threads(), read_file, plan, error))
            return false;
    return index_items(plan, error);
}

static bool note_found(const Found *found, void *context, GError **error)
{
    SavePlan *plan = context;
    mode_t mode = found->status.st_mode;
    if (S_ISSOCK(mode) || S_ISCHR(mode) || S_ISBLK(mode)) {
        cli_warn("leaving out '%s', which is a socket or a device", found->path);
        return true;
    }
    Item item = {g_string_chunk_insert(plan->strings, found->path), found->status,
                 found->target ? g_string_chunk_insert(plan->strings, found->target) : NULL};
    g_array_append_val(plan->items, item);
    /* The index has not been written yet, so this is the least that the index can come to. */
    plan->footprint += (int64_t)strlen(found->path) + (S_ISREG(mode) && found->status.st_size ? DIGEST_LENGTH : 0);
    return plan->footprint <= MAX_DIRECTORY_SIZE || fail_too_many(plan->items->len, error);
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

static bool find_items(SavePlan *plan, Words paths, GError **error)
{
    for (size_t i = 0; paths[i]; i++)
        if (!is_covered(paths, i) && !walk_below(plan->root, paths[i], note_found, plan, error))
            return false;
    return true;
}

SavePlan *save_plan_take(const Root *root, Words paths, DigestMemo *memo, GError **error)
{
    g_autoptr(SavePlan) plan = g_new(SavePlan, 1);
    *plan = (SavePlan){g_string_new(NULL),
                       .pieces = g_ptr_array_new_with_free_func(g_free),
                       .by_digest = g_hash_table_new(g_str_hash, g_str_equal),
                       .root = root,
                       .chunker = chunker_for(memo),
                       .items = g_array_new(false, false, sizeof(Item)),
                       .strings = g_string_chunk_new(64 * KIB)};
    g_array_set_clear_func(plan->items, item_clear);
    g_autoptr(GError) cause = NULL;
    if (find_items(plan, paths, &cause) && read_and_index(plan, &cause))
        return g_steal_pointer(&plan);
    return fail_as_null(error, FARM_ERROR_INVALID, &cause);
}

bool save_plan_refresh(SavePlan *plan, GHashTable *changed, GError **error)
{
    for (unsigned i = 0; i < plan->items->len; i++) {
        Item *item = item_at(plan, i);
        /* The other names of a file change with it. */
        if (item->is_left_out || !g_hash_table_contains(changed, item_at(plan, item->first)->path))
            continue;
        item_clear(item);
        if (++item->refreshes > MAX_REFRESHES)
            leave_out(item, "keeps changing");
    }
    g_autoptr(GError) cause = NULL;
    return read_and_index(plan, &cause) || fail_as(error, FARM_ERROR_INVALID, &cause);
}

void save_plan_free(SavePlan *plan)
{
    g_string_chunk_free(plan->strings);
    g_array_unref(plan->items);
    g_hash_table_unref(plan->by_digest);
    g_ptr_array_unref(plan->pieces);
    g_string_free(plan->index, true);
    g_free(plan);
}
