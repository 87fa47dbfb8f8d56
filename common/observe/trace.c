#include "common/observe/trace_state.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/observe/interpreter.h"

#include <string.h>

#define MAX_LINKS 40
#define MAX_PATHS 500000
#define LOCALE_FOLDERS "/usr/lib/locale", "/usr/share/locale", "/usr/share/locale-langpack"

/* Where a path ends: at something of the run's own, at a node of the file system, or nowhere of interest. */
typedef struct {
    char *path; /* NULL unless its folder exists */
    const Own *own;
    const Node *node;
} Place;

static void place_clear(Place *place)
{
    g_free(place->path);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Place, place_clear)

/* These belong to the sandbox and not to the caller or the toolchain: locales, and where clang always looks for
 * ROCm. One that the caller names or supplies is the caller's after all. */
static GPtrArray *find_sandbox_folders(const UnitFs *fs, const UnitCommand *command)
{
    if (unit_fs_has_callers_compiler(fs))
        return text_list_of(WORDS(LOCALE_FOLDERS, "/etc/nsswitch.conf", "/etc/passwd", "/etc/group"));
    g_autoptr(json_t) json = shape_encode(&unit_command_shape, command);
    g_autofree char *text = json_canonical(json);
    GPtrArray *folders = text_list_new();
    strv_each (folder, WORDS(LOCALE_FOLDERS, "/opt/rocm")) {
        g_autofree char *pattern = g_strconcat("[\"=,:@ ](-[A-Za-z]+)?", folder, "/", NULL);
        if (!unit_fs_input(fs, folder) && !(strstr(text, folder) && g_regex_match_simple(pattern, text, 0, 0)))
            g_ptr_array_add(folders, g_strdup(folder));
    }
    return folders;
}

static bool is_sandboxes(const Trace *trace, const char *path)
{
    if (path_any_holds(WORDS("/proc", "/sys", "/dev"), path))
        return !path_below(path, UNIT_SHARED_MEMORY) ||
               !(unit_fs_is_live(trace->fs) || unit_fs_input(trace->fs, UNIT_SHARED_MEMORY));
    if (unit_fs_has_callers_compiler(trace->fs))
        return !strstr(path, "/../") &&
               (path_any_holds(text_list_words(trace->sandbox_folders), path) || strstr(path, "/gconv/gconv-modules"));
    if (strstr(path, "/../") || unit_fs_input(trace->fs, path))
        return false;
    bool names_release = g_str_has_prefix(path, "/etc/") && !strchr(path + strlen("/etc/"), '/') &&
                         (g_str_has_suffix(path, "-release") || g_str_has_suffix(path, "_version"));
    return names_release || path_any_holds(text_list_words(trace->sandbox_folders), path) ||
           strstr(path, "/gconv/gconv-modules") ||
           g_strv_contains(WORDS("/opt", "/etc/ld.so.cache", "/etc/ld.so.preload", "/etc/nsswitch.conf", "/etc/passwd",
                                 "/etc/group", "/etc/selinux/config", "/usr/lib/os-release"),
                           path);
}

static void use(Trace *trace, const Node *node, Used how)
{
    if (!node || path_below(node->path, trace->tmp))
        return;
    if (how & USED_READ)
        unit_fs_note_read(trace->fs, node);
    how |= GPOINTER_TO_UINT(g_hash_table_lookup(trace->used, node));
    g_hash_table_insert(trace->used, (void *)node, GUINT_TO_POINTER(how));
}

static void set_own(Trace *trace, const Place *place, int kind, const char *target)
{
    if (!place->path)
        return;
    Own *own = g_malloc(sizeof *own + strlen(target) + 1);
    own->kind = kind;
    memcpy(own->target, target, strlen(target) + 1);
    trace->has_links |= kind == OWN_LINK;
    if (kind == OWN_NOTHING)
        g_hash_table_add(trace->unlinked, g_strdup(place->path));
    g_hash_table_insert(trace->own, g_strdup(place->path), own);
    g_hash_table_remove_all(trace->repeats);
}

static bool exists(const Place *place)
{
    return place->own ? place->own->kind != OWN_NOTHING : place->node && place->node->kind != SEEN_ABSENT;
}

static bool is_folder(const Place *place)
{
    return place->own ? place->own->kind == OWN_FOLDER : place->node && node_is_folder(place->node);
}

static const char *link_target(const Place *place)
{
    if (place->own)
        return place->own->kind == OWN_LINK ? place->own->target : NULL;
    return place->node->kind == SEEN_LINK ? place->node->value : NULL;
}

static Place look_at(Trace *trace, const char *path)
{
    Place place = {.own = g_hash_table_lookup(trace->own, path)};
    place.node = place.own ? NULL : unit_fs_find(trace->fs, path);
    return place;
}

/* What matters about a lookup that fails half way is that all of it fails, so the rest of the path is kept. */
static Place stop_short(Trace *trace, Place place, GString *path, const char *rest)
{
    if (!place.node || exists(&place)) {
        use(trace, place.node, USED_PROBE);
        return (Place){0};
    }
    g_string_append(path, rest);
    while (g_str_has_suffix(path->str, "/") || g_str_has_suffix(path->str, "/."))
        g_string_truncate(path, path->len - 1);
    return (Place){.node = unit_fs_absent(trace->fs, path->str, place.node->callers)};
}

static Place resolve(Trace *trace, const char *spelled, bool follow)
{
    g_autoptr(GString) path = g_string_sized_new(256);
    g_autofree char *expanded = NULL;
    int links = 0;
    for (const char *rest = spelled + strspn(spelled, "/"); *rest; rest += strspn(rest, "/")) {
        size_t length = strcspn(rest, "/"), parent = path->len;
        const char *name = rest;
        rest += length;
        if (length <= 2 && strspn(name, ".") >= length) {
            const Node *left = length == 2 ? unit_fs_known(trace->fs, path->str) : NULL;
            if (left && left->callers)
                g_hash_table_add(trace->climbed, left->path);
            g_string_truncate(path,
                              length == 2 && path->len ? (size_t)(strrchr(path->str, '/') - path->str) : path->len);
            continue;
        }
        g_string_append_len(g_string_append_c(path, '/'), name, (gssize)length);
        Place place = look_at(trace, path->str);
        bool last = !rest[strspn(rest, "/")];
        const char *target = link_target(&place);
        if (target && (follow || *rest)) {
            use(trace, place.node, USED_PROBE);
            g_string_truncate(path, *target == '/' ? 0 : parent);
            g_autofree char *earlier = expanded;
            rest = expanded = g_strconcat(target, rest, NULL);
            if (++links > MAX_LINKS || (*target == '/' && is_sandboxes(trace, expanded)))
                return (Place){0};
        } else if (!last && !is_folder(&place)) {
            return stop_short(trace, place, path, rest);
        } else if (!last) {
            use(trace, place.node, USED_PROBE);
        }
    }
    const char *end = path->len ? path->str : "/";
    Place place = look_at(trace, end);
    place.path = g_strdup(end);
    return place;
}

/* A program that is not on the sandbox's PATH may be on the caller's. */
static void note_search(Trace *trace, const char *spelled, const Place *place, bool runs)
{
    g_autofree char *folder = g_path_get_dirname(spelled);
    if (place->node && (place->node->toolchain || unit_fs_has_callers_compiler(trace->fs)) &&
        (runs || !exists(place)) && g_strv_contains((Words)trace->search_path, folder))
        g_hash_table_add(exists(place) ? trace->programs : trace->lacking, g_strdup(spelled));
}

/* The kernel itself opens a script's interpreter and a program's loader. */
static void note_run(Trace *trace, const char *spelled, int depth)
{
    g_auto(Place) place = resolve(trace, spelled, true);
    use(trace, place.node, USED_READ | USED_RUN);
    trace->found.ran_own |= place.own && exists(&place);
    if (depth == 0)
        note_search(trace, spelled, &place, true);
    if (!place.node || !exists(&place) || is_folder(&place))
        return;
    auto_fd int fd = unit_fs_open(trace->fs, place.node);
    g_autofree char *interpreter = fd < 0 ? NULL : interpreter_of(fd);
    if (interpreter && *interpreter == '/' && depth < 5)
        note_run(trace, interpreter, depth + 1);
    else if (interpreter || (fd < 0 && !place.node->toolchain && seen_is_read(place.node->kind)))
        trace->found.has_gaps = true;
}

/* A folder takes with it what the caller has not sent, so all of that is needed. */
static void use_all_below(Trace *trace, const char *folder)
{
    list_each (const Node, node, unit_fs_inputs(trace->fs))
        if (path_below(node->path, folder))
            use(trace, node, node_is_folder(node) ? USED_LIST : USED_READ);
}

static void note_move(Trace *trace, const Access *access, const Place *from)
{
    use(trace, from->node, USED_READ);
    g_auto(Place) to = resolve(trace, access->other, false);
    use(trace, to.node, USED_PROBE);
    if (!exists(from) || !to.path)
        return;
    if (is_folder(from)) {
        use_all_below(trace, from->path);
        g_ptr_array_add(trace->moved, g_strdup(to.path));
    }
    /* All below a folder moves with it, and is not followed there. */
    trace->found.has_gaps |= is_folder(from) && (from->node || trace->has_links || !path_below(to.path, trace->tmp));
    g_autofree char *target = g_strdup(link_target(from));
    int kind = is_folder(from) ? OWN_FOLDER : target ? OWN_LINK : OWN_FILE;
    if (access->kind == ACCESS_RENAME && !g_str_equal(from->path, to.path)) {
        set_own(trace, from, OWN_NOTHING, "");
        set_own(trace, &to, OWN_NOTHING, "");
    }
    set_own(trace, &to, kind, target ? target : "");
}

static void note_change(Trace *trace, const Access *access, const Place *place)
{
    bool was_there = exists(place);
    /* Other compiles of the build may be adding to that file, and a whole copy of it would undo that. */
    trace->found.has_appended |= access->appends && place->node && place->path &&
                                 !path_below(place->path, trace->tmp) && !unit_command_is_run(trace->command);
    use(trace, place->node,
        access->kind == ACCESS_UPDATE                       ? USED_READ
        : access->kind == ACCESS_REMOVE && is_folder(place) ? USED_LIST
                                                            : USED_PROBE);
    if (access->kind == ACCESS_REMOVE && was_there && !is_folder(place))
        set_own(trace, place, OWN_NOTHING, "");
    else if (access->kind == ACCESS_MAKE_FOLDER && !was_there)
        set_own(trace, place, OWN_FOLDER, "");
    else if (access->kind == ACCESS_MAKE_LINK && !was_there)
        set_own(trace, place, OWN_LINK, access->other);
    else if (was_there ? access->kind == ACCESS_OVERWRITE && !is_folder(place) && !link_target(place) &&
                             !(place->node && place->node->toolchain && !place->node->status)
                       : access->kind == ACCESS_OVERWRITE || access->kind == ACCESS_CREATE || access->creates)
        set_own(trace, place, OWN_FILE, "");
}

/* Through these, a program could reach any file under another name. */
static bool leads_back_out(const char *path)
{
    return (path_below(path, "/proc") || path_below(path, "/dev")) &&
           g_regex_match_simple("/(cwd|root|fd/[0-9]+|\\.\\.)/.", path, 0, 0);
}

/* Outside a sandbox there are devices, such as a GPU that says what `native` means. */
static bool opens_a_device(const Trace *trace, const Access *access)
{
    return unit_fs_is_live(trace->fs) && access->kind != ACCESS_PROBE && path_below(access->path, "/dev") &&
           !text_is_among(path_name(access->path), WORDS("null", "zero", "random", "urandom", "tty")) &&
           g_file_test(access->path, G_FILE_TEST_EXISTS);
}

/* The folders on PATH come and go, so only the name's absence from them is noted. */
static bool note_vain_search(Trace *trace, const Access *access)
{
    bool may_be = unit_fs_is_live(trace->fs) && (access->kind == ACCESS_PROBE || access->kind == ACCESS_RUN);
    g_autofree char *folder = may_be ? g_path_get_dirname(access->path) : NULL;
    struct stat status;
    if (!folder || !g_strv_contains((Words)trace->search_path, folder) || lstat(access->path, &status) == 0 ||
        g_hash_table_contains(trace->own, access->path))
        return false;
    use(trace, unit_fs_absent(trace->fs, access->path, false), USED_PROBE);
    g_hash_table_add(trace->lacking, g_strdup(access->path));
    return true;
}

void trace_note(const Access *access, void *data)
{
    Trace *trace = data;
    bool is_full = unit_fs_size(trace->fs) > 2 * MAX_PATHS;
    trace->found.has_gaps |= access->kind == ACCESS_UNKNOWN || is_full ||
                             g_hash_table_size(trace->used) + g_hash_table_size(trace->own) > MAX_PATHS;
    if (access->kind == ACCESS_UNKNOWN || is_full)
        return;
    if (g_str_has_prefix(access->path, "/memfd:"))
        return;
    if (access->kind <= ACCESS_LIST &&
        !g_hash_table_add(trace->repeats, g_strdup_printf("%d%d%s", access->kind, access->follow, access->path)))
        return;
    if (is_sandboxes(trace, access->path)) {
        trace->found.has_gaps |= leads_back_out(access->path) || opens_a_device(trace, access);
        trace->found.read_random |= g_str_has_suffix(access->path, "random") || g_str_has_suffix(access->path, "/uuid");
        return;
    }
    if (note_vain_search(trace, access))
        return;
    if (access->kind == ACCESS_RUN) {
        note_run(trace, access->path, 0);
        return;
    }
    g_auto(Place) place = resolve(trace, access->path, access->follow);
    if (access->kind == ACCESS_RENAME || access->kind == ACCESS_HARD_LINK)
        note_move(trace, access, &place);
    else if (access->kind > ACCESS_LIST)
        note_change(trace, access, &place);
    else if (access->kind == ACCESS_LIST && (!g_str_equal(access->path, "/opt") || unit_fs_is_live(trace->fs)))
        use(trace, place.own && place.path ? unit_fs_find(trace->fs, place.path) : place.node, USED_LIST);
    else if (access->kind == ACCESS_LOAD)
        use(trace, exists(&place) ? place.node : NULL, USED_READ | USED_LOAD);
    else
        use(trace, place.node, access->kind == ACCESS_READ ? USED_READ : USED_PROBE);
    if (access->kind == ACCESS_PROBE && !exists(&place))
        note_search(trace, access->path, &place, false);
}

Trace *trace_new(UnitFs *fs, const UnitCommand *command, const char *search_path, const char *tmp)
{
    Trace *trace = g_new(Trace, 1);
    *trace = (Trace){fs,
                     command,
                     g_strsplit(search_path, ":", -1),
                     g_hash_table_new(NULL, NULL),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                     g_hash_table_new(g_str_hash, g_str_equal),
                     g_string_chunk_new(16384),
                     find_sandbox_folders(fs, command),
                     text_list_new(),
                     tmp};
    set_own(trace, &(Place){(char *)tmp}, OWN_FOLDER, "");
    list_each (const Node, node, unit_fs_inputs(fs))
        if (path_below(node->path, UNIT_TMP) && !node_is_folder(node))
            trace->found.has_gaps = true;
    return trace;
}

void trace_free(Trace *trace)
{
    g_strfreev(trace->search_path);
    g_ptr_array_unref(trace->sandbox_folders);
    g_ptr_array_unref(trace->moved);
    g_hash_table_unref(trace->used);
    g_hash_table_unref(trace->own);
    g_hash_table_unref(trace->repeats);
    g_hash_table_unref(trace->programs);
    g_hash_table_unref(trace->lacking);
    g_hash_table_unref(trace->unlinked);
    g_hash_table_unref(trace->climbed);
    g_string_chunk_free(trace->strings);
    g_free(trace);
}

const TraceFindings *trace_findings(const Trace *trace)
{
    return &trace->found;
}

GPtrArray *trace_code(const Trace *trace, bool libraries)
{
    GPtrArray *nodes = g_ptr_array_new();
    map_each (node, how, trace->used) {
        SeenKind kind = ((const Node *)node)->kind;
        if ((GPOINTER_TO_UINT(how) & (libraries ? USED_LOAD : USED_RUN)) &&
            (seen_is_read(kind) || seen_is_probed(kind)))
            g_ptr_array_add(nodes, node);
    }
    return nodes;
}

void trace_note_private_tmp(Trace *trace)
{
    set_own(trace, &(Place){"/tmp"}, OWN_LINK, UNIT_TMP);
}

bool trace_wrote(const Trace *trace, const char *path)
{
    const Own *own = g_hash_table_lookup(trace->own, path);
    return (own && own->kind != OWN_NOTHING) || path_any_holds(text_list_words(trace->moved), path);
}

bool trace_unlinked(const Trace *trace, const char *path)
{
    return g_hash_table_contains(trace->unlinked, path) || path_any_holds(text_list_words(trace->moved), path);
}
