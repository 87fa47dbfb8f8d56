#include "common/observe/unit_fs.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/source_text.h"

#include <string.h>

struct UnitFs {
    MachineView view;
    GPtrArray *own_folders;
    GPtrArray *inputs;
    GHashTable *nodes; /* the inputs, and all that has been looked up */
};

static void node_free(void *data)
{
    Node *node = data;
    g_free(node->path);
    g_free(node->value);
    g_free(node->status);
    g_free(node);
}

static Node *add_node(UnitFs *fs, Node node)
{
    Node *added = g_memdup2(&node, sizeof node);
    g_hash_table_replace(fs->nodes, added->path, added);
    return added;
}

bool node_is_folder(const Node *node)
{
    return node->kind == SEEN_FOLDER || node->kind == SEEN_OWN_FOLDER;
}

char *unit_fs_locate(const UnitFs *fs, const char *path)
{
    return g_strconcat(fs->view.top ? fs->view.top : "", path, NULL);
}

char *unit_fs_real_path(const UnitFs *fs, const char *path)
{
    return fs->view.top ? fs_real_path_in(fs->view.top, path) : fs_real_path(path);
}

static bool leads_to_a_mount(const UnitFs *fs, const char *path)
{
    strv_each (root, fs->view.roots)
        if (path_below(root, path))
            return true;
    return g_strv_contains(fs->view.hidden, path) && unit_fs_is_mounted(fs, path) &&
           g_file_test(path, G_FILE_TEST_IS_DIR);
}

static bool has_valid_value(SeenKind kind, const char *value)
{
    Digest digest;
    if (seen_is_read(kind))
        return digest_parse(value, &digest);
    if (seen_is_probed(kind))
        return g_ascii_string_to_unsigned(value, 10, 0, MAX_BLOB_SIZE, NULL, NULL);
    return kind == SEEN_LINK ? *value && strlen(value) <= MAX_PATH_LENGTH
                             : kind == SEEN_FOLDER || kind == SEEN_OWN_FOLDER;
}

static bool add_input(UnitFs *fs, const json_t *input, int64_t time, int64_t mode, GError **error)
{
    g_autofree char *path = json_to_bytes(json_array_get(input, 0));
    g_autofree char *value = json_to_bytes(json_array_get(input, 2));
    const char *kind = json_string_value(json_array_get(input, 1));
    if (!path || !value || !kind || *path != '/' || !path_is_inside(path + 1) ||
        !has_valid_value((SeenKind)*kind, value) ||
        (observation_is_reserved(path, fs->view.bare) && !g_str_equal(path, "/dev")))
        return fail(error, FARM_ERROR_INVALID, "the input '%s' is malformed, or lies where a sandbox cannot put it",
                    path ? path : "");
    /* bubblewrap would follow a link on its way to a place where it mounts. */
    if (!node_is_folder(&(Node){.kind = (SeenKind)*kind}) &&
        (leads_to_a_mount(fs, path) || path_below(UNIT_SHARED_MEMORY, path)))
        return fail(error, FARM_ERROR_INVALID, "'%s' is a folder of the farm's toolchain, and cannot be anything else",
                    path);
    g_autofree char *folder = g_path_get_dirname(path);
    const Node *parent = g_hash_table_lookup(fs->nodes, folder);
    if (!parent || !node_is_folder(parent) || g_hash_table_contains(fs->nodes, path))
        return fail(error, FARM_ERROR_INVALID, "the input '%s' is given twice, or not after its folder", path);
    if (*kind == SEEN_OWN_FOLDER && unit_fs_is_mounted(fs, path))
        g_ptr_array_add(fs->own_folders, g_strdup(path));
    g_ptr_array_add(fs->inputs,
                    add_node(fs, (Node){g_steal_pointer(&path), (SeenKind)*kind, false, g_steal_pointer(&value), time,
                                        mode & (S_IFMT | ALLPERMS) & ~(S_ISDIR(mode) ? S_ISUID : S_ISUID | S_ISGID),
                                        !json_is_true(json_array_get(input, 4))}));
    return true;
}

UnitFs *unit_fs_new(const MachineView *view, const json_t *inputs, const json_t *times, GError **error)
{
    g_autoptr(UnitFs) fs = g_new(UnitFs, 1);
    *fs = (UnitFs){*view, text_list_new(), g_ptr_array_new(),
                   g_hash_table_new_full(g_str_hash, g_str_equal, NULL, node_free)};
    add_node(fs, (Node){g_strdup("/"), SEEN_FOLDER, false, g_strdup(""), .callers = true});
    json_each (input, inputs)
        if (!add_input(fs, input, json_integer_value(json_array_get(times, input_index)),
                       json_integer_value(json_array_get(input, 3)), error))
            return NULL;
    return g_steal_pointer(&fs);
}

void unit_fs_free(UnitFs *fs)
{
    g_ptr_array_unref(fs->own_folders);
    g_ptr_array_unref(fs->inputs);
    g_hash_table_unref(fs->nodes);
    g_free(fs);
}

const GPtrArray *unit_fs_inputs(const UnitFs *fs)
{
    return fs->inputs;
}

const Node *unit_fs_input(const UnitFs *fs, const char *path)
{
    const Node *node = g_hash_table_lookup(fs->nodes, path);
    return node && !node->toolchain && node->kind != SEEN_ABSENT ? node : NULL;
}

bool unit_fs_is_mounted(const UnitFs *fs, const char *path)
{
    return path_any_holds(fs->view.roots, path);
}

static size_t deepest_cover(Words folders, const char *path)
{
    size_t deepest = 0;
    strv_each (folder, folders)
        if (path_below(path, folder))
            deepest = MAX(deepest, strlen(folder));
    return deepest;
}

bool unit_fs_shows(const UnitFs *fs, const char *path)
{
    return deepest_cover(fs->view.roots, path) > deepest_cover(fs->view.hidden, path) &&
           !path_any_holds(text_list_words(fs->own_folders), path);
}

const Node *unit_fs_find(UnitFs *fs, const char *path)
{
    const Node *known = g_hash_table_lookup(fs->nodes, path);
    if (known)
        return known;
    Node node = {g_strdup(path), SEEN_ABSENT, unit_fs_shows(fs, path), NULL, 0};
    struct stat status;
    g_autofree char *here = unit_fs_locate(fs, path);
    int flags = text_is_among(path, fs->view.followed) ? 0 : AT_SYMLINK_NOFOLLOW;
    if (!node.toolchain && leads_to_a_mount(fs, path)) {
        node.kind = SEEN_FOLDER;
        node.toolchain = true;
    } else if (node.toolchain && fstatat(AT_FDCWD, here, &status, flags) == 0) {
        node.status = fs->view.is_callers ? g_memdup2(&status, sizeof status) : NULL;
        node.time = node.status ? fs_nanoseconds(status.st_mtim) : 0;
        node.kind = S_ISDIR(status.st_mode)    ? SEEN_FOLDER
                    : S_ISLNK(status.st_mode)  ? SEEN_LINK
                    : status.st_mode & S_IXUSR ? SEEN_PROBED_PROGRAM
                                               : SEEN_PROBED;
        node.value = node.kind == SEEN_LINK     ? fs_read_link(AT_FDCWD, here, NULL)
                     : node.kind == SEEN_FOLDER ? NULL
                                                : g_strdup_printf("%jd", (intmax_t)status.st_size);
    }
    /* A system's own settings are no caller's files, though the sandbox shows few of them. */
    node.toolchain |= path_any_holds(WORDS("/etc", "/opt/rh"), path);
    node.value = node.value ? node.value : g_strdup("");
    node.callers = fs->view.is_callers ? fs->view.is_callers(path, fs->view.context) : !node.toolchain;
    return add_node(fs, node);
}

const Node *unit_fs_absent(UnitFs *fs, const char *path, bool callers)
{
    const Node *known = g_hash_table_lookup(fs->nodes, path);
    return known ? known
                 : add_node(fs, (Node){g_strdup(path), SEEN_ABSENT, !callers, g_strdup(""), .callers = callers});
}

const Node *unit_fs_known(const UnitFs *fs, const char *path)
{
    return g_hash_table_lookup(fs->nodes, path);
}

bool unit_fs_is_live(const UnitFs *fs)
{
    return fs->view.is_callers;
}

bool unit_fs_has_callers_compiler(const UnitFs *fs)
{
    return fs->view.is_callers || fs->view.bare;
}

void unit_fs_note_read(const UnitFs *fs, const Node *node)
{
    Digest digest;
    if (!node->status || !node->callers || !seen_is_probed(node->kind) || !unit_fs_digest(fs, node, &digest))
        return;
    Node *own = g_hash_table_lookup(fs->nodes, node->path);
    own->kind = seen_is_program(own->kind) ? SEEN_READ_PROGRAM : SEEN_READ;
    g_free(own->value);
    own->value = g_strdup(digest.hex);
}

bool unit_fs_is_unchanged(const Node *node)
{
    struct stat now;
    return !node->status || ((g_str_equal(node->path, UNIT_ZONE) ? stat : lstat)(node->path, &now) == 0 &&
                             fs_is_unchanged(node->status, &now));
}

unsigned unit_fs_size(const UnitFs *fs)
{
    return g_hash_table_size(fs->nodes);
}

int unit_fs_open(const UnitFs *fs, const Node *node)
{
    Digest digest;
    g_autofree char *here = node->toolchain ? unit_fs_locate(fs, node->path) : NULL;
    if (here)
        return open(here, O_RDONLY | O_NONBLOCK | O_CLOEXEC | (fs->view.top ? O_NOFOLLOW : 0));
    return seen_is_read(node->kind) && digest_parse(node->value, &digest)
               ? store_open_blob(fs->view.store, &digest, NULL)
               : -1;
}

bool unit_fs_digest(const UnitFs *fs, const Node *node, Digest *digest)
{
    struct stat status;
    if (node->status && !seen_is_read(node->kind))
        return S_ISREG(node->status->st_mode) &&
               digest_memo_get(fs->view.memo, AT_FDCWD, node->path, node->status, digest, NULL);
    g_autofree char *here = node->toolchain && !node->status ? unit_fs_locate(fs, node->path) : NULL;
    if (here)
        return (fs->view.top ? lstat : stat)(here, &status) == 0 && S_ISREG(status.st_mode) &&
               digest_memo_get(fs->view.memo, AT_FDCWD, here, &status, digest, NULL);
    *digest = digest_from_raw((const uint8_t[DIGEST_BYTES]){0});
    return !seen_is_read(node->kind) || digest_parse(node->value, digest);
}

int64_t unit_fs_file_size(const UnitFs *fs, const Node *node)
{
    Digest digest;
    if (node->status)
        return node->status->st_size;
    return seen_is_read(node->kind) && digest_parse(node->value, &digest) ? store_size(fs->view.store, &digest)
                                                                          : g_ascii_strtoll(node->value, NULL, 10);
}

GMappedFile *unit_fs_map(const UnitFs *fs, const Node *node)
{
    auto_fd int fd = unit_fs_open(fs, node);
    return fd < 0 ? NULL : g_mapped_file_new_from_fd(fd, false, NULL);
}

static bool search(const UnitFs *fs, const Node *node, const GRegex *pattern, bool only_text)
{
    g_autoptr(GMappedFile) file = unit_fs_map(fs, node);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *text = size ? g_mapped_file_get_contents(file) : "";
    /* Objects and precompiled headers hold the names of all macros, used or not. */
    return !(only_text && source_text_is_binary(text, size)) &&
           g_regex_match_full(pattern, text, (gssize)size, 0, 0, NULL, NULL);
}

bool unit_fs_matches(const UnitFs *fs, const Node *node, const GRegex *pattern)
{
    return search(fs, node, pattern, false);
}

bool unit_fs_mentions(const UnitFs *fs, const Node *node, const GRegex *pattern)
{
    return node->callers && search(fs, node, pattern, true);
}

GRegex *unit_fs_pattern(const char *expression)
{
    return g_regex_new(expression, G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
}

Digest unit_fs_names_digest(const UnitFs *fs, const char *folder)
{
    g_autofree char *here = unit_fs_locate(fs, folder);
    auto_fd int fd = unit_fs_shows(fs, folder) ? fs_open_folder(AT_FDCWD, here, NULL) : -1;
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, folder, NULL);
    bool merged = names;
    names = merged ? names : text_list_new();
    list_each (const Node, input, fs->inputs) {
        const char *name = path_below(input->path, folder);
        if (name && path_is_name(name) && !(merged && g_strv_contains(text_list_words(names), name)))
            g_ptr_array_add(names, g_strdup(name));
    }
    g_ptr_array_sort(names, text_compare);
    return observation_names_digest(names);
}
