#include "common/content/tree.h"
#include "common/base/path.h"
#include "tests/fuzz/fuzz.h"

static bool fetch_nothing(GPtrArray *digests G_GNUC_UNUSED, void *context G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return true;
}

/* Lists a root with the same entries, each of whose folders holds those that are no folders. */
static void check_listing(const GPtrArray *entries)
{
    g_autoptr(GPtrArray) leaves = g_ptr_array_new();
    g_autoptr(GPtrArray) top = g_ptr_array_new();
    for (unsigned i = 0; i < entries->len; i++) {
        TreeEntry *entry = entries->pdata[i];
        g_ptr_array_add(entry->kind == TREE_FOLDER ? top : leaves, entry);
    }
    unsigned folders = top->len;
    if (folders == 0)
        return;
    Digest inner, root;
    g_autoptr(GBytes) inner_bytes = tree_encode(leaves);
    g_assert_true(store_put(fuzz_store(), inner_bytes, &inner, NULL));
    for (unsigned i = 0; i < folders; i++)
        ((TreeEntry *)top->pdata[i])->digest = inner;
    g_ptr_array_extend(top, leaves, NULL, NULL);
    g_autoptr(GBytes) root_bytes = tree_encode(top);
    g_assert_true(store_put(fuzz_store(), root_bytes, &root, NULL));

    g_autoptr(GPtrArray) listing = tree_list(fuzz_store(), &root, fetch_nothing, NULL, NULL);
    g_assert_cmpuint(listing->len, ==, entries->len + folders * leaves->len);
    for (unsigned i = 0; i < listing->len; i++)
        fuzz_check_inside(((const TreeEntry *)listing->pdata[i])->path);
    store_remove(fuzz_store(), &inner);
    store_remove(fuzz_store(), &root);
}

static void check_link(const TreeEntry *link)
{
    g_autofree char *path = path_join("folder", link->path);
    g_autofree char *reached = g_canonicalize_filename(link->target, "/above/\n/folder");
    if (path_link_is_inside(path, link->target))
        g_assert_true(g_str_has_prefix(reached, "/above/\n/") || g_str_equal(reached, "/above/\n"));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) folder = g_bytes_new_static(data, size);
    g_autoptr(GPtrArray) entries = tree_decode(folder, &error);
    fuzz_check_outcome(entries, error);
    if (!entries)
        return 0;
    /* A tree has one encoding. */
    g_autoptr(GBytes) again = tree_encode(entries);
    g_assert_true(g_bytes_equal(folder, again));
    for (unsigned i = 0; i < entries->len; i++) {
        const TreeEntry *entry = entries->pdata[i];
        fuzz_check_inside(entry->path);
        g_assert_null(strchr(entry->path, '/'));
        if (entry->kind == TREE_LINK)
            check_link(entry);
    }
    check_listing(entries);
    return 0;
}
