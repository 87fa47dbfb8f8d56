#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/environments/assembly.h"

#include <string.h>

#define WHITEOUT ".wh."
#define OPAQUE WHITEOUT WHITEOUT ".opq"

typedef struct {
    RootWriter *writer;
    GHashTable *written; /* this layer's paths, with the folders on their way. Its own whiteouts spare them */
} Layer;

static void note_written(const Layer *layer, const char *path)
{
    g_autofree char *folder = g_strdup(path);
    for (char *slash = strchr(folder, '\0'); slash; slash = strrchr(folder, '/')) {
        *slash = '\0';
        if (!g_hash_table_add(layer->written, g_strdup(folder)))
            return;
    }
}

static bool remove_children(const Layer *layer, int folder, const char *path, GError **error);

/* Removes what lower layers have at `name`, or below it. */
static bool remove_lower(const Layer *layer, int parent, const char *folder, const char *name, GError **error)
{
    g_autofree char *path = path_join(folder, name);
    if (!g_hash_table_contains(layer->written, path))
        return fs_remove(parent, name, error);
    auto_fd int fd = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    return fd < 0 || remove_children(layer, fd, path, error);
}

static bool remove_children(const Layer *layer, int folder, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = fs_list(folder, path, error);
    list_each (const char, name, names)
        if (!remove_lower(layer, folder, path, name, error))
            return false;
    return names;
}

static bool white_out(const Layer *layer, const char *path, GError **error)
{
    const char *name = path_name(path);
    g_autofree char *folder = g_strndup(path, name == path ? 0 : (size_t)(name - path) - 1);
    auto_fd int fd = fs_open_in_root(layer->writer->fd, folder, O_RDONLY | O_DIRECTORY);
    if (!path_is_name(name + strlen(WHITEOUT)))
        return fail(error, FARM_ERROR_INVALID, "its whiteout '%.200s' names no file", path);
    return fd < 0 || (g_str_equal(name, OPAQUE) ? remove_children(layer, fd, folder, error)
                                                : remove_lower(layer, fd, folder, name + strlen(WHITEOUT), error));
}

static bool apply_entry(Reader *reader, struct archive_entry *entry, const char *path, void *context, GError **error)
{
    const Layer *layer = context;
    if (!*path || g_str_has_prefix(path_name(path), WHITEOUT))
        return !*path || white_out(layer, path, error);
    note_written(layer, path);
    if (archive_entry_hardlink(entry))
        return root_hard_link(layer->writer, path, archive_entry_hardlink(entry), error);
    if (archive_entry_filetype(entry) == AE_IFDIR)
        return root_make_folder(layer->writer, path, error);
    if (archive_entry_symlink(entry))
        return root_link(layer->writer, path, archive_entry_symlink(entry), error);
    /* A sandbox has devices of its own. */
    if (archive_entry_filetype(entry) != AE_IFREG)
        return true;
    auto_fd int fd = root_create(layer->writer, path, archive_entry_perm(entry), error);
    return fd >= 0 && root_fill(layer->writer, fd, reader, entry, error);
}

bool layer_apply(RootWriter *writer, Store *store, const char *digest, GError **error)
{
    Digest parsed;
    auto_fd int fd = digest_parse(digest, &parsed) ? store_open_blob(store, &parsed, error) : -1;
    if (fd < 0)
        return false;
    g_autoptr(GHashTable) written = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(Reader) reader = reader_of_fd(fd);
    if (reader_visit(reader, apply_entry, &(Layer){writer, written}, error))
        return true;
    g_prefix_error(error, "the image's layer %.12s: ", digest);
    return false;
}
