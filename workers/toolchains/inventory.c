#include "workers/toolchains/inventory.h"

#include "common/path.h"

#include "workers/sandbox/view.h"

typedef struct {
    const Site *site;
    Words hidden;
    DigestMemo *memo;
    Digest stamp;
    GThread *thread;
    GError *error;
} Probe;

static void stamp_roots(Stamps *stamps, Words roots, Hasher *hasher)
{
    strv_each (root, roots)
        hasher_add_text(hasher, stamps_add(stamps, root).hex);
}

/* Another build of the worker may give a job other flags. */
static Digest own_digest(DigestMemo *memo)
{
    struct stat status;
    Digest digest = {ACCELFARM_VERSION};
    if (stat("/proc/self/exe", &status) == 0)
        digest_memo_get(memo, AT_FDCWD, "/proc/self/exe", &status, &digest, NULL);
    return digest;
}

static Digest stamp_site(Stamps *stamps, const Site *site, Words hidden, DigestMemo *memo)
{
    g_autoptr(Hasher) hasher = hasher_new();
    hasher_add_text(hasher, own_digest(memo).hex);
    hasher_add_text(hasher, site->driver->name);
    hasher_add_text(hasher, site->sysroot ? site->sysroot : "");
    stamp_roots(stamps, view_system_roots, hasher);
    strv_each (folder, view_top_folders)
        if (!g_file_test(folder, G_FILE_TEST_IS_SYMLINK))
            stamp_roots(stamps, WORDS(folder), hasher);

    g_autoptr(GPtrArray) roots = site_roots(site);
    strv_each (root, roots->pdata) {
        hasher_add_text(hasher, root);
        if (!path_any_holds(view_system_roots, root) || path_any_holds(hidden, root))
            stamp_roots(stamps, WORDS(root), hasher);
    }
    return hasher_finish(hasher);
}

static void *run_probe(void *data)
{
    Probe *probe = data;
    return toolchain_probe(probe->site, probe->hidden, &probe->stamp, probe->memo, &probe->error);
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
        toolchain_free(toolchain);
    } else if (toolchain) {
        g_ptr_array_add(inventory->toolchains, toolchain);
    } else if (site->given && error && !*error) {
        fail(error, FARM_ERROR_INVALID, "--toolchain %s=%s: %s", site->target->name, site->folder, cause->message);
    } else if (!error_is(cause, FARM_ERROR_NO_TOOLCHAIN)) {
        g_warning("not offering %s in %s for %s: %s", site->driver->name, site->folder, site->target->name,
                  cause->message);
    }
}

static void free_toolchain(void *toolchain)
{
    toolchain_free(toolchain);
}

Inventory *inventory_take(Words options, Words hidden, DigestMemo *memo, GError **error)
{
    int64_t now = g_get_monotonic_time();
    GPtrArray *sites = sites_find(options, error);
    if (!sites)
        return NULL;
    g_autoptr(Inventory) inventory = g_atomic_rc_box_new(Inventory);
    *inventory = (Inventory){now, sites, stamps_new(hidden), g_ptr_array_new_with_free_func(free_toolchain)};

    g_autofree Probe *probes = g_new(Probe, sites->len);
    for (unsigned i = 0; i < sites->len; i++) {
        probes[i] = (Probe){sites->pdata[i], hidden, memo,
                            .stamp = stamp_site(inventory->stamps, sites->pdata[i], hidden, memo)};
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
    g_ptr_array_unref(inventory->sites);
}

void inventory_unref(Inventory *inventory)
{
    g_atomic_rc_box_release_full(inventory, inventory_clear);
}

const Toolchain *inventory_find(const Inventory *inventory, const char *selector)
{
    for (unsigned i = 0; i < inventory->toolchains->len; i++) {
        const Toolchain *toolchain = inventory->toolchains->pdata[i];
        if (g_strcmp0(toolchain->selector, selector) == 0)
            return toolchain;
    }
    return NULL;
}

json_t *inventory_describe(const Inventory *inventory, bool with_stamps)
{
    json_t *list = json_array();
    for (unsigned i = 0; i < inventory->toolchains->len; i++) {
        json_t *description = json_deep_copy(((const Toolchain *)inventory->toolchains->pdata[i])->description);
        if (!with_stamps)
            json_object_del(description, "stamp");
        json_array_append_new(list, description);
    }
    return list;
}
