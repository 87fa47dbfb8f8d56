#include "workers/toolchains/site.h"

#include "common/base/fs.h"
#include "common/base/path.h"

#include <glob.h>
#include <sys/utsname.h>
#include <unistd.h>

enum {
    RANK_GIVEN = 0,
    RANK_FOUND = 100,
    RANK_NAMED = 200
};

static void site_free(void *data)
{
    Site *site = data;
    g_ptr_array_unref(site->prefixes);
    g_free(site);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Site, site_free)

static bool holds_driver(const char *folder, const Driver *driver)
{
    g_autofree char *marker = g_build_filename(folder, "bin", driver->marker, NULL);
    return access(marker, F_OK) == 0;
}

GPtrArray *sites_new(void)
{
    return g_ptr_array_new_with_free_func(site_free);
}

const Site *sites_add(GPtrArray *sites, const Site *model, const Driver *driver)
{
    Site *site = g_memdup2(model, sizeof *model);
    site->driver = driver;
    site->prefixes = model->prefixes ? g_ptr_array_ref(model->prefixes) : text_list_new();
    site->rank += (int)(driver - model->target->drivers);
    g_ptr_array_add(sites, site);
    return site;
}

/* Jobs can read all of a toolchain's folder. */
static bool is_private(const char *folder)
{
    strv_each (place, WORDS(g_get_home_dir(), g_get_user_state_dir(), g_get_user_config_dir(), g_get_user_data_dir())) {
        g_autofree char *real = fs_real_path(place);
        if (path_below(real ? real : place, folder) && !g_str_equal(folder, "/usr"))
            return true;
    }
    return false;
}

static const char *resolve_folder(const char *path, GError **error)
{
    g_autofree char *real = fs_real_path(path);
    if (!real || !g_file_test(real, G_FILE_TEST_IS_DIR))
        fail(error, FARM_ERROR_INVALID, "'%s' is not a folder", path);
    else if (is_private(real))
        fail(error, FARM_ERROR_INVALID,
             "every job could read '%s', which holds this user's own files; give the toolchain a folder of its own",
             path);
    else
        return g_intern_string(real);
    return NULL;
}

/* conda keeps CUDA's headers and libraries in a folder for each machine. */
static void add_prefix(Site *site, const char *folder)
{
    struct utsname machine;
    uname(&machine);
    const char *name = g_str_equal(machine.machine, "aarch64") ? "sbsa" : machine.machine;
    g_autofree char *inner = g_strdup_printf("%s/targets/%s-linux", folder, name);
    g_autofree char *real = fs_real_path(inner);
    text_list_add_once(site->prefixes, folder);
    if (real && path_below(real, folder))
        text_list_add_once(site->prefixes, real);
}

static bool parse_part(Site *site, const Search *search, const char *part, bool first, GError **error)
{
    g_auto(GStrv) pair = g_strsplit(part, "=", 2);
    if (g_strv_length(pair) != 2)
        return fail(error, FARM_ERROR_INVALID, "write TARGET=DIR[,name=NAME][,sysroot=DIR][,prefix=DIR]...");
    if (!first && g_str_equal(pair[0], "name")) {
        site->name = g_intern_string(pair[1]);
        site->rank = RANK_NAMED;
        return text_check_name("a toolchain's name", site->name, error);
    }
    g_autoptr(GPtrArray) targets = target_names();
    Words valid = first ? text_list_words(targets) : WORDS("name", "sysroot", "prefix");
    if (!g_strv_contains(valid, pair[0])) {
        g_autofree char *hint = text_suggest(pair[0], valid);
        return fail(error, FARM_ERROR_INVALID, "unknown %s '%s'; %s", first ? "target" : "setting", pair[0], hint);
    }
    const char *folder = resolve_folder(pair[1], error);
    if (first) {
        for (const Target *const *target = search->targets; !site->target; target++)
            site->target = g_str_equal((*target)->name, pair[0]) ? *target : NULL;
        site->folder = folder;
    } else if (g_str_equal(pair[0], "sysroot")) {
        site->sysroot = folder;
    } else if (folder) {
        add_prefix(site, folder);
    }
    return folder;
}

static bool add_given(GPtrArray *sites, const Search *search, const char *option, GError **error)
{
    g_autoptr(Site) model = g_new(Site, 1);
    *model = (Site){.prefixes = text_list_new(), .given = true, .rank = RANK_GIVEN};
    g_auto(GStrv) parts = g_strsplit(*option ? option : ",", ",", -1);
    strv_each (part, parts)
        if (!parse_part(model, search, part, part == parts[0], error))
            return false;
    g_assert(model->target);

    unsigned before = sites->len;
    g_autoptr(GString) markers = g_string_new(NULL);
    for (const Driver *driver = model->target->drivers; driver->name; driver++) {
        /* A name stands for one toolchain. */
        if (holds_driver(model->folder, driver) && !(model->name && sites->len > before))
            sites_add(sites, model, driver);
        g_string_append_printf(markers, "%sbin/%s", markers->len ? " or " : "", driver->marker);
    }
    return sites->len > before || fail(error, FARM_ERROR_INVALID, "'%s' has no %s", model->folder, markers->str);
}

static void add_found(GPtrArray *sites, const Target *target, const Driver *driver)
{
    glob_t matches = {0};
    strv_each (pattern, driver->places)
        glob(pattern, GLOB_ONLYDIR | (matches.gl_pathv ? GLOB_APPEND : 0), NULL, &matches);
    g_autoptr(GPtrArray) candidates = text_list_new();
    g_auto(GStrv) path = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", -1);
    strv_each (folder, path)
        if (*folder == '/' && g_str_has_suffix(folder, "/bin"))
            g_ptr_array_add(candidates, g_strconcat(folder, "/..", NULL));
    text_list_extend(candidates, (Words)matches.gl_pathv);
    g_ptr_array_add(candidates, g_strdup("/usr"));
    globfree(&matches);

    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    strv_each (candidate, candidates->pdata) {
        const char *real = holds_driver(candidate, driver) ? resolve_folder(candidate, NULL) : NULL;
        if (real && g_hash_table_add(seen, (char *)real))
            sites_add(sites, &(Site){target, .folder = real, .rank = RANK_FOUND}, driver);
    }
}

GPtrArray *sites_find(const Search *search, GError **error)
{
    g_autoptr(GPtrArray) sites = sites_new();
    strv_each (option, search->given) {
        if (!add_given(sites, search, option, error) && error) {
            g_prefix_error(error, "--toolchain %s: ", option);
            return NULL;
        }
    }
    for (const Target *const *target = search->targets; *target; target++)
        for (const Driver *driver = (*target)->drivers; driver->name; driver++)
            add_found(sites, *target, driver);
    return g_steal_pointer(&sites);
}

GPtrArray *site_roots(const Site *site)
{
    if (site->system)
        return text_list_of(text_list_words(site->system->shown));
    GPtrArray *roots = text_list_new();
    strv_each (root, WORDS(site->folder, site->sysroot))
        text_list_add_once(roots, root);
    list_each (const char, prefix, site->prefixes)
        if (prefix_index == 0 || !path_below(prefix, site->prefixes->pdata[prefix_index - 1]))
            text_list_add_once(roots, prefix);
    return roots;
}

Digest sites_digest(const GPtrArray *sites)
{
    g_autoptr(Hasher) hasher = hasher_new();
    list_each (const Site, site, sites) {
        g_autoptr(GPtrArray) roots = site_roots(site);
        hasher_add_text(hasher, site->driver->name);
        strv_each (root, roots->pdata)
            hasher_add_text(hasher, root);
    }
    return hasher_finish(hasher);
}
