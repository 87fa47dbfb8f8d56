#include "server/sources/unpack.h"

#include "common/base/bounds.h"
#include "common/base/path.h"

#include <archive.h>
#include <archive_entry.h>
#include <locale.h>
#include <string.h>

#define MAX_UNPACKED_SIZE (16 * GIB)

typedef struct archive Reader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Reader, archive_read_free)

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

static bool is_unreadable(const Unpacking *unpacking, GError **error)
{
    const char *cause = archive_error_string(unpacking->reader);
    return fail(error, FARM_ERROR_SOURCE, "it is no tar or zip archive that can be read: %s",
                cause ? cause : "damaged");
}

/* The names that lead to an entry. A text list. */
static GPtrArray *split(const char *path, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(path ? path : "/", "/", -1);
    g_autoptr(GPtrArray) names = text_list_new();
    strv_each (part, parts)
        if (*part && !g_str_equal(part, "."))
            g_ptr_array_add(names, g_strdup(part));
    g_autofree char *normal = text_join("/", text_list_words(names));
    if (path && *path != '/' && (names->len == 0 || path_is_inside(normal)))
        return g_steal_pointer(&names);
    return fail_null(error, FARM_ERROR_SOURCE, "the archive's entry '%.200s' lies outside it, or past the limits",
                     path ? path : "");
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

static bool check_limits(const Unpacking *unpacking, GError **error)
{
    if (unpacking->entries > MAX_TREE_ENTRIES || unpacking->bytes > MAX_UNPACKED_SIZE ||
        unpacking->name_bytes > MAX_TREE_NAME_BYTES)
        return fail(error, FARM_ERROR_TOO_LARGE, "the archive passes the limit of %d files or 16 GiB",
                    MAX_TREE_ENTRIES);
    return visit_wait(unpacking->visit, 0, error);
}

static Node *read_file(Unpacking *unpacking, bool executable, GError **error)
{
    Store *store = unpacking->visit->storage->store;
    g_autoptr(TempFile) file = store_begin(store, error);
    char buffer[65536];
    for (ssize_t got; file && (got = archive_read_data(unpacking->reader, buffer, sizeof buffer)) != 0;) {
        unpacking->bytes += got;
        if (got < 0 ? !is_unreadable(unpacking, error)
                    : !check_limits(unpacking, error) || !temp_file_write(file, buffer, (size_t)got, error))
            return NULL;
    }
    if (!file || !store_commit(store, file, NULL, error))
        return NULL;
    g_ptr_array_add(unpacking->blobs, g_strdup(temp_file_digest(file)->hex));
    return node_new(executable ? TREE_EXECUTABLE : TREE_FILE, temp_file_digest(file)->hex);
}

static Node *copy_earlier(Unpacking *unpacking, const char *path, GError **error)
{
    g_autoptr(GPtrArray) names = split(path, NULL);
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

static bool add_entry(Unpacking *unpacking, struct archive_entry *entry, GError **error)
{
    g_autoptr(GPtrArray) names = split(archive_entry_pathname(entry), error);
    if (!names || names->len == 0 || text_is_among(".git", text_list_words(names)))
        return names;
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

static bool read_entries(Unpacking *unpacking, int fd, GError **error)
{
    int (*const abilities[])(Reader *) = {archive_read_support_filter_gzip, archive_read_support_filter_bzip2,
                                          archive_read_support_filter_xz,   archive_read_support_filter_zstd,
                                          archive_read_support_format_tar,  archive_read_support_format_zip};
    for (size_t i = 0; i < G_N_ELEMENTS(abilities); i++)
        abilities[i](unpacking->reader);
    int status = archive_read_open_fd(unpacking->reader, fd, 65536);
    for (struct archive_entry *entry; status == ARCHIVE_OK || status == ARCHIVE_WARN;) {
        status = archive_read_next_header(unpacking->reader, &entry);
        if ((status == ARCHIVE_OK || status == ARCHIVE_WARN) &&
            (!add_entry(unpacking, entry, error) || !check_limits(unpacking, error)))
            return false;
    }
    return status == ARCHIVE_EOF || is_unreadable(unpacking, error);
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
    g_autoptr(Reader) reader = archive_read_new();
    g_autoptr(Node) root = node_new(TREE_FOLDER, NULL);
    g_autoptr(GPtrArray) blobs = text_list_new();
    Unpacking unpacking = {visit, reader, root, blobs};
    /* libarchive gives names in the thread's character set, and drops those that do not fit. */
    locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0), usual = uselocale(utf8);
    bool whole = read_entries(&unpacking, fd, error);
    uselocale(usual);
    if (utf8)
        freelocale(utf8);
    const Node *only = g_tree_nnodes(root->children) == 1 ? g_tree_node_value(g_tree_node_first(root->children)) : NULL;
    return whole && store_folder(&unpacking, only && only->children ? only : root, tree, error) &&
           storage_grant(visit->storage, visit->namespace, BUILDS_SCOPE, blobs, error);
}
