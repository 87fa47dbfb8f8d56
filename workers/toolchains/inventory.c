#include "workers/toolchains/inventory.h"

#include "common/base/path.h"

typedef struct {
    const Site *site;
    Words hidden;
    DigestMemo *memo;
    Digest stamp, history;
    GThread *thread;
    GError *error;
} Probe;

static Probe stamp_site(const Inventory *inventory, const Site *site, const ReadOptions *options)
{
    g_autoptr(Hasher) stamp = hasher_new(), history = hasher_new();
    hasher_add_text(stamp, toolchain_worker_stamp().hex);
    hasher_add_text(stamp, site->driver->name);
    hasher_add_text(stamp, site->sysroot ? site->sysroot : "");
    g_autoptr(GPtrArray) own = site_roots(site), roots = text_list_of(view_system_roots);
    text_list_add_once(roots, VIEW_LOADER_CACHE);
    strv_each (folder, view_top_folders)
        if (!g_file_test(folder, G_FILE_TEST_IS_SYMLINK))
            text_list_add_once(roots, folder);
    text_list_extend(roots, text_list_words(own));
    /* Walking the system's roots comes first, since that may hide one of the site's. */
    list_each (const char, root, roots) {
        hasher_add_text(stamp, root);
        if (root_index >= roots->len - own->len && path_any_holds(view_system_roots, root) &&
            !path_any_holds(view_hidden(inventory->view), root))
            continue;
        Stamp part = stamps_add(inventory->stamps, root, options);
        /* Machines write the loader's cache anew when they boot. */
        if (!g_str_equal(root, VIEW_LOADER_CACHE))
            hasher_add_text(stamp, part.listing.hex);
        hasher_add_text(stamp, part.contents.hex);
        hasher_add_text(history, part.history.hex);
    }
    return (Probe){site, NULL, options->memo, hasher_finish(stamp), hasher_finish(history)};
}

static void *run_probe(void *data)
{
    Probe *probe = data;
    Toolchain *toolchain = toolchain_probe(probe->site, probe->hidden, &probe->stamp, probe->memo, &probe->error);
    if (toolchain)
        toolchain->history = probe->history;
    return toolchain;
}

static void keep_result(Inventory *inventory, Probe *probe, GError **error)
{
    Toolchain *toolchain = g_thread_join(probe->thread);
    g_autoptr(GError) cause = probe->error;
    const Site *site = probe->site;
    if (toolchain && inventory_find(inventory, toolchain->selector)) {
        if (site->given)
            g_warning("%s is offered already; give the one in %s a name= to offer it too", toolchain->selector,
                      site->folder);
        shape_unref(toolchain);
    } else if (toolchain) {
        g_ptr_array_add(inventory->toolchains, toolchain);
    } else if (site->given && error && !*error) {
        fail(error, FARM_ERROR_INVALID, "--toolchain %s=%s: %s", site->target->name, site->folder, cause->message);
    } else if (!error_is(cause, FARM_ERROR_NO_TOOLCHAIN)) {
        g_warning("not offering %s in %s for %s: %s", site->driver->name, site->folder, site->target->name,
                  cause->message);
    }
}

Inventory *inventory_take(const Search *search, const ReadOptions *reading, GError **error)
{
    int64_t now = g_get_monotonic_time();
    GPtrArray *sites = sites_find(search, error);
    if (!sites)
        return NULL;
    g_autoptr(GPtrArray) offered = text_list_new();
    list_each (const Site, site, sites)
        g_ptr_array_extend_and_steal(offered, site_roots(site));
    View *view = view_new(search->secrets, text_list_words(offered));
    g_autoptr(Inventory) inventory = g_atomic_rc_box_new(Inventory);
    *inventory = (Inventory){now, sites, view, stamps_new(view), shape_list_new()};

    g_autofree Probe *probes = g_new(Probe, sites->len);
    for (unsigned i = 0; i < sites->len; i++)
        probes[i] = stamp_site(inventory, sites->pdata[i], reading);
    /* Only now is it known what is hidden. */
    for (unsigned i = 0; i < sites->len; i++) {
        probes[i].hidden = view_hidden(view);
        probes[i].thread = g_thread_new("probe", run_probe, &probes[i]);
    }
    for (unsigned i = 0; i < sites->len; i++)
        keep_result(inventory, &probes[i], error);
    return error && *error ? NULL : g_steal_pointer(&inventory);
}

Inventory *inventory_ref(Inventory *inventory)
{
    return g_atomic_rc_box_acquire(inventory);
}

static void inventory_clear(void *data)
{
    Inventory *inventory = data;
    g_ptr_array_unref(inventory->toolchains);
    stamps_free(inventory->stamps);
    view_free(inventory->view);
    g_ptr_array_unref(inventory->sites);
}

void inventory_unref(Inventory *inventory)
{
    g_atomic_rc_box_release_full(inventory, inventory_clear);
}

const Toolchain *inventory_find(const Inventory *inventory, const char *selector)
{
    list_each (const Toolchain, toolchain, inventory->toolchains)
        if (g_strcmp0(toolchain->selector, selector) == 0)
            return toolchain;
    return NULL;
}
