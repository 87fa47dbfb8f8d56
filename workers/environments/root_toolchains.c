#include "workers/environments/root_toolchains.h"

#include "common/base/bounds.h"
#include "common/project/environment.h"
#include "common/project/manifest.h"
#include "common/project/toolchain.h"

#include <string.h>

/* Takes a marker and patterns. Prints the folders that have the marker in their bin/: first those on the PATH. */
static const char find_script[] =
    "marker=$1\n"
    "shift\n"
    "IFS=:\n"
    "for bin in $PATH; do case $bin in */bin) echo \"$bin\" ;; esac; done >/tmp/bins\n"
    "for place; do for folder in $place; do echo \"$folder/bin\"; done; done >>/tmp/bins\n"
    "while read -r bin; do [ ! -e \"$bin/$marker\" ] || (cd -P \"$bin/..\" && pwd); done </tmp/bins\n";

struct RootToolchains {
    System *system;
    const Target *const *targets;
    GMutex lock;
    GPtrArray *sites, *toolchains;
    GHashTable *complaints; /* for each target that has been probed, why some of its compilers do not work */
};

RootToolchains *root_toolchains_new(System *system, const Target *const *targets)
{
    RootToolchains *all = g_new(RootToolchains, 1);
    *all = (RootToolchains){system, targets, .sites = sites_new(), shape_list_new(), shape_map_new()};
    g_mutex_init(&all->lock);
    return all;
}

void root_toolchains_free(RootToolchains *all)
{
    g_hash_table_unref(all->complaints);
    g_ptr_array_unref(all->toolchains);
    g_ptr_array_unref(all->sites);
    system_free(all->system);
    g_mutex_clear(&all->lock);
    g_free(all);
}

static GPtrArray *find_folders(const System *system, const Driver *driver, GError **error)
{
    g_autoptr(Sandbox) sandbox = sandbox_new_on(NULL, system, WORDS(NULL));
    sandbox_option(sandbox, WORDS("--size", "1048576", "--tmpfs", "/tmp"));
    g_autoptr(GPtrArray) argv = text_list_of(WORDS("/bin/sh", "-c", find_script, "find", driver->marker));
    text_list_extend(argv, driver->places);
    text_list_extend(argv, WORDS("/usr"));
    g_autoptr(GString) said = g_string_new(NULL);
    Command command = {text_list_words(argv),
                       "/",
                       {60, GIB, 64, MIB, GIB, NULL},
                       .output = command_keep_output,
                       .context = (GString *[]){said, NULL}};
    g_auto(Outcome) outcome = {0};
    if (!sandbox_run(sandbox, &command, &outcome, error))
        return NULL;
    g_auto(GStrv) lines = g_strsplit(said->str, "\n", -1);
    GPtrArray *folders = text_list_new();
    strv_each (line, lines)
        if (*line == '/')
            text_list_add_once(folders, line);
    return folders;
}

static bool probe_driver(RootToolchains *all, const Target *target, const Driver *driver, GString *complaints,
                         GError **error)
{
    g_autoptr(GPtrArray) folders = find_folders(all->system, driver, error);
    list_each (const char, folder, folders) {
        /* The order of the PATH is the environment's own choice. */
        Site model = {target, .folder = g_intern_string(folder), .system = all->system, .rank = 10 * (int)folder_index};
        const Site *site = sites_add(all->sites, &model, driver);
        g_autoptr(GError) cause = NULL;
        Digest stamp = toolchain_worker_stamp();
        static const char *const nothing_hidden[] = {NULL};
        Toolchain *toolchain = toolchain_probe(site, nothing_hidden, &stamp, NULL, &cause);
        /* The packages' headers and libraries are for this CPU. */
        if (toolchain && !toolchain->cross &&
            text_is_among("CONDA_PREFIX=" ENVIRONMENT_CONDA, text_list_words(all->system->variables)))
            text_list_add_once(site->prefixes, ENVIRONMENT_CONDA);
        if (toolchain)
            g_ptr_array_add(all->toolchains, toolchain);
        else if (error_is(cause, FARM_ERROR_INVALID))
            g_string_append_printf(complaints, "; %s in %s: %s", driver->name, folder, cause->message);
        else if (!error_is(cause, FARM_ERROR_NO_TOOLCHAIN))
            return fail_with(error, &cause);
    }
    return folders;
}

static const Target *probe_target(RootToolchains *all, const char *name, GError **error)
{
    const Target *const *target = all->targets;
    while (*target && !g_str_equal((*target)->name, name))
        target++;
    if (!*target)
        return fail_null(error, FARM_ERROR_SYSTEM, "this worker does not know the target; upgrade it");
    g_autoptr(GString) complaints = g_string_new(NULL);
    if (g_hash_table_contains(all->complaints, name))
        return *target;
    for (const Driver *driver = (*target)->drivers; driver->name; driver++)
        if (!probe_driver(all, *target, driver, complaints, error))
            return NULL;
    g_hash_table_insert(all->complaints, g_strdup(name), g_strdup(complaints->str));
    return *target;
}

/* What a toolchain lacks for a job's settings, or NULL. */
static char *find_lack(const Toolchain *toolchain, const json_t *settings)
{
    const char *name = json_text(settings, "toolchain");
    if (name && !toolchain_has_name(toolchain->description, name))
        return g_strdup_printf("is not '%s'", name);
    if (manifest_has_feature(settings, "sycl") && !text_is_among("sycl", toolchain->features))
        return g_strdup("has no SYCL");
    g_autoptr(GPtrArray) archs = manifest_archs(settings);
    strv_each (arch, archs->pdata)
        if (!text_is_among(arch, toolchain->archs))
            return g_strdup_printf("cannot build for '%s'", arch);
    return NULL;
}

static const Toolchain *refuse(const RootToolchains *all, const Target *target, const GString *lacks, GError **error)
{
    const char *complaints = g_hash_table_lookup(all->complaints, target->name);
    g_autoptr(GString) markers = g_string_new(NULL);
    for (const Driver *driver = target->drivers; driver->name && lacks->len == 0 && !*complaints; driver++)
        g_string_append_printf(markers, "%s%s", markers->len ? " or " : ": it has no bin/", driver->marker);
    return fail_null(error, FARM_ERROR_INVALID, "the environment has no compiler for %s%s%s%s%s", target->name,
                     lacks->len ? " that fits" : "", markers->str, lacks->str, complaints);
}

const Toolchain *root_toolchains_choose(RootToolchains *all, const json_t *request, GError **error)
{
    const json_t *settings = json_object_get(request, "settings");
    const char *selector = json_text_or(request, "toolchain", "");
    g_autofree char *name =
        settings ? g_strdup(json_text_or(settings, "target", "")) : g_strndup(selector, strcspn(selector, "/"));
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&all->lock);
    if (!target_find(name))
        return fail_null(error, FARM_ERROR_INVALID, "there is no target '%.64s'", name);
    const Target *target = probe_target(all, name, error);
    const Toolchain *best = NULL;
    g_autoptr(GString) lacks = g_string_new(NULL);
    list_each (const Toolchain, toolchain, all->toolchains) {
        if (toolchain->site->target != target || (!settings && !g_str_equal(toolchain->selector, selector)))
            continue;
        g_autofree char *lack = settings ? find_lack(toolchain, settings) : NULL;
        if (lack)
            g_string_append_printf(lacks, "; %s@%s %s", toolchain->name, toolchain->version, lack);
        else if (!best || toolchain_is_better(toolchain->description, best->description))
            best = toolchain;
    }
    return best || !target ? best : refuse(all, target, lacks, error);
}
