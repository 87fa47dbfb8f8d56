/* conda packages go straight from their archives to their places. The result is as if they were installed in order. */
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/environments/assembly.h"
#include "workers/environments/relocation.h"

#include <string.h>
#include <unistd.h>

#define MAX_INFO (256 * MIB)

typedef struct {
    RootWriter *writer;
    Store *store;
    char *site_packages; /* where a package for any Python has its modules, from the prefix; or NULL */
    GMutex lock;
    GHashTable *owners; /* for each path, the last package in order that has it so far */
    atomic_bool has_failed;
} Installation;

typedef struct {
    Installation *all;
    const Package *package;
    unsigned index;
    int64_t size;
    json_t *info;     /* some files of its info/, by name */
    GPtrArray *links; /* a text list of paths and targets */
    GError *error;
} Install;

static void install_free(void *data)
{
    Install *install = data;
    json_decref(install->info);
    g_ptr_array_unref(install->links);
    g_clear_error(&install->error);
    g_free(install);
}

static char *place_of(const Install *install, const char *path)
{
    const char *site = install->all->site_packages;
    const char *module = site ? path_below(path, "site-packages") : NULL;
    const char *script = site ? path_below(path, "python-scripts") : NULL;
    return g_build_filename(ENVIRONMENT_CONDA_INSIDE,
                            module   ? site
                            : script ? "bin"
                                     : "",
                            module   ? module
                            : script ? script
                                     : path,
                            NULL);
}

/* Call it with the lock. */
static bool claim(const Install *install, const char *place)
{
    const Install *owner = g_hash_table_lookup(install->all->owners, place);
    if (owner && owner->index > install->index)
        return false;
    g_hash_table_insert(install->all->owners, g_strdup(place), (Install *)install);
    return true;
}

static bool keep_info(Install *install, Reader *reader, const char *name, GError **error)
{
    if (!text_is_among(name, WORDS("index.json", "paths.json", "link.json")))
        return true;
    g_autoptr(GBytes) text = reader_take(reader, MAX_INFO, error);
    return text && json_object_set_new(install->info, name, json_parse_bytes(text, name, error)) == 0;
}

static bool add_entry(Reader *reader, struct archive_entry *entry, const char *path, void *context, GError **error)
{
    Install *install = context;
    RootWriter *writer = install->all->writer;
    if (!*path || path_below(path, "info"))
        return !*path || keep_info(install, reader, path_below(path, "info"), error);
    g_autofree char *place = place_of(install, path);
    if (archive_entry_symlink(entry))
        text_list_extend(install->links, WORDS(place, archive_entry_symlink(entry)));
    const char *original = archive_entry_hardlink(entry);
    if (archive_entry_symlink(entry) || (!original && archive_entry_filetype(entry) != AE_IFREG))
        return true;

    g_autofree char *first = original ? place_of(install, original) : NULL;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&install->all->lock);
    bool is_owner = claim(install, place);
    if (!is_owner || first)
        return !is_owner || root_hard_link(writer, place, first, error);
    auto_fd int fd = root_create(writer, place, archive_entry_perm(entry), error);
    g_clear_pointer(&locker, g_mutex_locker_free);
    return fd >= 0 && root_fill(writer, fd, reader, entry, error);
}

static la_ssize_t read_member(Reader *inner G_GNUC_UNUSED, void *outer, const void **data)
{
    size_t size;
    la_int64_t offset;
    int status = archive_read_data_block(outer, data, &size, &offset);
    return status == ARCHIVE_EOF ? 0 : status == ARCHIVE_OK ? (la_ssize_t)size : -1;
}

/* A .conda file is a zip of two compressed tar files. */
static bool add_member(Reader *reader, struct archive_entry *entry G_GNUC_UNUSED, const char *path, void *install,
                       GError **error)
{
    if (!g_str_has_suffix(path, ".tar.zst"))
        return true;
    g_autoptr(Reader) inner = reader_new();
    archive_read_open(inner, reader, NULL, read_member, NULL);
    return reader_visit(inner, add_entry, install, error);
}

static bool extract(Install *install, GError **error)
{
    auto_fd int fd = store_open_blob(install->all->store, &install->package->sha256, error);
    if (fd < 0)
        return false;
    g_autoptr(Reader) reader = reader_of_fd(fd);
    return reader_visit(reader, g_str_has_suffix(install->package->file, ".conda") ? add_member : add_entry, install,
                        error);
}

static bool relocate_files(const Install *install, GError **error)
{
    json_each (file, json_object_get(json_object_get(install->info, "paths.json"), "paths")) {
        const char *placeholder = json_text(file, "prefix_placeholder");
        g_autofree char *place = placeholder ? place_of(install, json_text_or(file, "_path", "")) : NULL;
        if (place && g_hash_table_lookup(install->all->owners, place) == install &&
            !relocation_apply(install->all->writer, place, placeholder,
                              g_str_equal(json_text_or(file, "file_mode", ""), "binary"), error))
            return false;
    }
    return true;
}

/* Each is NAME = MODULE:FUNCTION. */
static bool add_entry_points(const Install *install, GError **error)
{
    const json_t *noarch = json_object_get(json_object_get(install->info, "link.json"), "noarch");
    json_each (point, json_object_get(noarch, "entry_points")) {
        g_auto(GStrv) parts =
            g_regex_split_simple("\\s*[=:[]\\s*", json_is_string(point) ? json_string_value(point) : "", 0, 0);
        if (g_strv_length(parts) < 3 || !path_is_name(parts[0]))
            continue;
        g_autofree char *path = g_build_filename(ENVIRONMENT_CONDA_INSIDE, "bin", parts[0], NULL);
        g_autofree char *text = g_strdup_printf("#!" ENVIRONMENT_CONDA "/bin/python\nimport sys\nimport %s\n"
                                                "if __name__ == '__main__':\n    sys.exit(sys.modules['%s'].%s())\n",
                                                parts[1], parts[1], parts[2]);
        if (claim(install, path) && !root_write(install->all->writer, path, text, strlen(text), 0755, error))
            return false;
    }
    return true;
}

static bool add_record(const Install *install, GError **error)
{
    g_autofree char *name = package_name(install->package), *release = package_release(install->package);
    g_autofree char *file = g_strdelimit(g_strconcat(name, "-", release, ".json", NULL), "/", '_');
    g_autofree char *path = g_build_filename(ENVIRONMENT_CONDA_INSIDE, "conda-meta", file, NULL);
    const json_t *index = json_object_get(install->info, "index.json");
    g_autofree char *text = index ? json_canonical(index) : NULL;
    return text ? root_write(install->all->writer, path, text, strlen(text), 0644, error)
                : fail(error, FARM_ERROR_INVALID, "it is no conda package");
}

/* Links come last, so that no file's place depends on which package was quicker. A folder then stays a folder. */
static bool add_links(const Install *install, GError **error)
{
    for (unsigned i = 0; i < install->links->len; i += 2) {
        const char *place = install->links->pdata[i];
        auto_fd int folder = fs_open_in_root(install->all->writer->fd, place, O_PATH | O_DIRECTORY | O_NOFOLLOW);
        if (folder < 0 && claim(install, place) &&
            !root_link(install->all->writer, place, install->links->pdata[i + 1], error))
            return false;
    }
    return true;
}

static void run_extraction(void *data, void *unused G_GNUC_UNUSED)
{
    Install *install = data;
    if (!install->all->has_failed && !extract(install, &install->error))
        install->all->has_failed = true;
}

static void run_relocation(void *data, void *unused G_GNUC_UNUSED)
{
    Install *install = data;
    if (!install->all->has_failed && !relocate_files(install, &install->error))
        install->all->has_failed = true;
}

static int compare_sizes(const void *a, const void *b)
{
    int64_t left = (*(Install *const *)a)->size, right = (*(Install *const *)b)->size;
    return left > right ? -1 : left < right;
}

static void run_for_all(const GPtrArray *installs, GFunc run)
{
    g_autoptr(GPtrArray) largest_first = g_ptr_array_new();
    g_ptr_array_extend(largest_first, (GPtrArray *)installs, NULL, NULL);
    g_ptr_array_sort(largest_first, compare_sizes);
    GThreadPool *pool = g_thread_pool_new(run, NULL, (int)g_get_num_processors(), true, NULL);
    list_each (Install, install, largest_first)
        g_thread_pool_push(pool, install, NULL);
    g_thread_pool_free(pool, false, true);
}

/* python-3.13.1-h0_cp313t has lib/python3.13t. */
static char *find_site_packages(const GPtrArray *packages)
{
    list_each (const Package, package, packages) {
        g_autofree char *name = package_name(package), *release = package_release(package);
        g_auto(GStrv) numbers = g_strsplit(release, ".", 3);
        if (g_str_equal(name, "python") && g_strv_length(numbers) == 3)
            return g_strdup_printf("lib/python%ld.%ld%s/site-packages", strtol(numbers[0], NULL, 10),
                                   strtol(numbers[1], NULL, 10),
                                   g_regex_match_simple("cp\\d+t$", release, 0, 0) ? "t" : "");
    }
    return NULL;
}

static bool finish(const GPtrArray *installs, GError **error)
{
    list_each (Install, install, installs) {
        if (!install->all->has_failed)
            install->all->has_failed = !add_links(install, &install->error) ||
                                       !add_entry_points(install, &install->error) ||
                                       !add_record(install, &install->error);
        if (install->error) {
            g_prefix_error(&install->error, "the package %.200s: ", install->package->file);
            return fail_with(error, &install->error);
        }
    }
    return true;
}

bool packages_install(RootWriter *writer, Store *store, const GPtrArray *packages, GError **error)
{
    g_autofree char *site_packages = find_site_packages(packages);
    g_autoptr(GHashTable) owners = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    Installation all = {writer, store, site_packages, .owners = owners};
    g_mutex_init(&all.lock);
    g_autoptr(GPtrArray) installs = g_ptr_array_new_with_free_func(install_free);
    list_each (const Package, package, packages) {
        Install install = {&all,          package,        package_index, store_size(store, &package->sha256),
                           json_object(), text_list_new()};
        g_ptr_array_add(installs, g_memdup2(&install, sizeof install));
    }
    run_for_all(installs, run_extraction);
    run_for_all(installs, run_relocation);
    g_mutex_clear(&all.lock);
    return finish(installs, error);
}
