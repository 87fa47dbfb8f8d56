#include "server/sources/unpack.h"

#include "common/base/bounds.h"
#include "common/content/archive_reader.h"

#include <string.h>

#define MAX_UNPACKED_SIZE (16 * GIB)

typedef struct {
    TreeKind kind;
    char *value;     /* as in tree.h; a folder has none */
    GTree *children; /* of Node, by name */
} Node;

typedef struct {
    const Visit *visit;
    Reader *reader;
    Node *root;
    GPtrArray *blobs;
    int64_t entries, bytes, name_bytes;
} Unpacking;

static void node_free(void *data)
{
    Node *node = data;
    g_free(node->value);
    g_clear_pointer(&node->children, g_tree_unref);
    g_free(node);
}
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Node, node_free)

static int compare_names(const void *a, const void *b, void *unused G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

static Node *node_new(TreeKind kind, const char *value)
{
    Node *node = g_new(Node, 1);
    *node = (Node){kind, g_strdup(value), value ? NULL : g_tree_new_full(compare_names, NULL, g_free, node_free)};
    return node;
}

/* The names that lead to an entry. A text list. */
static GPtrArray *split(const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, "/", -1);
    return text_list_of((Words)names);
}

/* The folder that the first `count` names lead to. Those on the way are made. */
static Node *reach(Unpacking *unpacking, const GPtrArray *names, unsigned count, GError **error)
{
    Node *folder = unpacking->root;
    for (unsigned i = 0; i < count; i++) {
        Node *child = g_tree_lookup(folder->children, names->pdata[i]);
        if (child && !child->children)
            return fail_null(error, FARM_ERROR_SOURCE, "the archive uses '%s' as a folder, and as a file or a link",
                             (char *)names->pdata[i]);
        if (!child) {
            g_tree_insert(folder->children, g_strdup(names->pdata[i]), child = node_new(TREE_FOLDER, NULL));
            unpacking->entries++;
        }
        folder = child;
    }
    return folder;
}

static bool check_limits(const Unpacking *unpacking, int64_t next, GError **error)
{
    if (unpacking->entries > MAX_TREE_ENTRIES || next > MAX_UNPACKED_SIZE - unpacking->bytes ||
        unpacking->name_bytes > MAX_TREE_NAME_BYTES)
        return fail(error, FARM_ERROR_TOO_LARGE, "the archive passes the limit of %d files or 16 GiB",
                    MAX_TREE_ENTRIES);
    return visit_wait(unpacking->visit, 0, error);
}

static Node *read_file(Unpacking *unpacking, bool executable, GError **error)
{
    Store *store = unpacking->visit->storage->store;
    g_autoptr(TempFile) file = reader_take_file(unpacking->reader, store, MAX_UNPACKED_SIZE - unpacking->bytes, error);
    if (!file || !store_commit(store, file, NULL, error))
        return NULL;
    unpacking->bytes += temp_file_size(file);
    g_ptr_array_add(unpacking->blobs, g_strdup(temp_file_digest(file)->hex));
    return node_new(executable ? TREE_EXECUTABLE : TREE_FILE, temp_file_digest(file)->hex);
}

static Node *copy_earlier(Unpacking *unpacking, const char *path, GError **error)
{
    g_autofree char *normal = *path == '/' ? NULL : reader_normal_path(path, NULL);
    g_autoptr(GPtrArray) names = normal ? split(normal) : NULL;
    Node *folder = names && names->len > 0 ? reach(unpacking, names, names->len - 1, NULL) : NULL;
    const Node *earlier = folder ? g_tree_lookup(folder->children, names->pdata[names->len - 1]) : NULL;
    if (earlier && earlier->value)
        return node_new(earlier->kind, earlier->value);
    return fail_null(error, FARM_ERROR_SOURCE, "the archive has a hard link to '%.200s', which it lacks", path);
}

static Node *read_node(Unpacking *unpacking, struct archive_entry *entry, GError **error)
{
    const char *target = archive_entry_symlink(entry);
    if (archive_entry_hardlink(entry))
        return copy_earlier(unpacking, archive_entry_hardlink(entry), error);
    if (archive_entry_filetype(entry) == AE_IFREG)
        return read_file(unpacking, archive_entry_perm(entry) & S_IXUSR, error);
    if (archive_entry_filetype(entry) == AE_IFLNK && target && *target && strlen(target) <= MAX_PATH_LENGTH)
        return node_new(TREE_LINK, target);
    return fail_null(error, FARM_ERROR_SOURCE, "the archive's entry '%.200s' is no file, folder or link",
                     archive_entry_pathname(entry));
}

static bool add_entry(Reader *reader G_GNUC_UNUSED, struct archive_entry *entry, const char *path, void *context,
                      GError **error)
{
    Unpacking *unpacking = context;
    if (*archive_entry_pathname(entry) == '/')
        return fail(error, FARM_ERROR_SOURCE, "the archive's entry '%.200s' lies outside it",
                    archive_entry_pathname(entry));
    g_autoptr(GPtrArray) names = split(path);
    if (!check_limits(unpacking, archive_entry_size(entry), error))
        return false;
    if (names->len == 0 || text_is_among(".git", text_list_words(names)))
        return true;
    bool is_folder = archive_entry_filetype(entry) == AE_IFDIR;
    Node *folder = reach(unpacking, names, names->len - !is_folder, error);
    if (!folder || is_folder)
        return folder;
    Node *node = read_node(unpacking, entry, error);
    if (!node)
        return false;
    g_tree_insert(folder->children, g_strdup(names->pdata[names->len - 1]), node);
    unpacking->entries++;
    unpacking->name_bytes += (int64_t)(strlen(archive_entry_pathname(entry)) + strlen(node->value));
    return true;
}

static bool store_folder(const Unpacking *unpacking, const Node *folder, Digest *digest, GError **error)
{
    g_autoptr(GPtrArray) entries = tree_entries_new();
    for (GTreeNode *at = g_tree_node_first(folder->children); at; at = g_tree_node_next(at)) {
        const Node *child = g_tree_node_value(at);
        if (child->children && !store_folder(unpacking, child, digest, error))
            return false;
        tree_entries_add(entries, child->kind, g_tree_node_key(at), child->children ? digest->hex : child->value);
    }
    g_autoptr(GBytes) encoded = tree_encode(entries);
    if (!store_put(unpacking->visit->storage->store, encoded, digest, error))
        return false;
    g_ptr_array_add(unpacking->blobs, g_strdup(digest->hex));
    return true;
}

bool unpack_archive(const Visit *visit, int fd, Digest *tree, GError **error)
{
    g_autoptr(Reader) reader = reader_of_fd(fd);
    g_autoptr(Node) root = node_new(TREE_FOLDER, NULL);
    g_autoptr(GPtrArray) blobs = text_list_new();
    Unpacking unpacking = {visit, reader, root, blobs};
    g_autoptr(GError) cause = NULL;
    if (!reader_visit(reader, add_entry, &unpacking, &cause))
        return fail_as(error, error_is(cause, FARM_ERROR_INVALID) ? FARM_ERROR_SOURCE : error_code(cause), &cause);
    const Node *only = g_tree_nnodes(root->children) == 1 ? g_tree_node_value(g_tree_node_first(root->children)) : NULL;
    return store_folder(&unpacking, only && only->children ? only : root, tree, error) &&
           storage_grant(visit->storage, visit->namespace, BUILDS_SCOPE, blobs, error);
}
