#include "common/observe/trace_state.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/traits.h"

#include <string.h>
#include <unistd.h>

static void add_seen(Trace *trace, GArray *entries, const char *path, Seen seen)
{
    const char *name = path_name(path);
    g_autofree char *folder = g_strndup(path, MAX((size_t)(name - path), 2) - 1);
    seen.folder = g_string_chunk_insert_const(trace->strings, seen.name ? path : folder);
    seen.name = seen.name ? seen.name : name;
    seen.value = g_string_chunk_insert(trace->strings, seen.value);
    if (*seen.name)
        g_array_append_val(entries, seen);
}

/* Which of the caller's files count with their times. */
typedef struct {
    bool all;
    GHashTable *copies; /* how many files were read with each digest */
    GRegex *once;
    bool only_compilers; /* ran, and those do not care how old their outputs are */
} Timing;

static void timing_clear(Timing *timing)
{
    g_hash_table_unref(timing->copies);
    g_regex_unref(timing->once);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Timing, timing_clear)

static bool is_compilers(const Trace *trace, const Node *program)
{
    char start[2] = "";
    auto_fd int fd =
        traits_knows(program->path) || traits_is_part(program->path) ? unit_fs_open(trace->fs, program) : -1;
    return fd >= 0 && read(fd, start, sizeof start) == sizeof start && memcmp(start, "#!", sizeof start) != 0;
}

static Timing find_timing(const Trace *trace, bool timed)
{
    Timing timing = {timed || trace->command->timed, g_hash_table_new(g_str_hash, g_str_equal),
                     unit_fs_pattern("once|import"), true};
    g_autoptr(GPtrArray) programs = trace_code(trace, false);
    list_each (const Node, program, programs)
        timing.only_compilers &= !program->callers && !strstr(path_name(program->path), "sh") &&
                                 !traits_of(program->path)->edits_in_place && is_compilers(trace, program);
    g_autoptr(GRegex) compares_times = unit_fs_pattern("GCC\\s+dependency");
    map_each (key, how, trace->used) {
        const Node *node = key;
        if (!seen_is_read(node->kind) || !(GPOINTER_TO_UINT(how) & USED_READ))
            continue;
        g_hash_table_insert(timing.copies, node->value,
                            GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(timing.copies, node->value)) + 1));
        timing.all = timing.all || unit_fs_mentions(trace->fs, node, compares_times);
    }
    return timing;
}

/* gcc takes two "#pragma once" headers of equal content and time for one, so such files' times matter too. */
static bool time_matters(const Trace *trace, const Node *node, const Timing *timing)
{
    bool is_old_output = timing->only_compilers && g_hash_table_contains(trace->own, node->path) &&
                         GPOINTER_TO_UINT(g_hash_table_lookup(trace->used, node)) == USED_PROBE;
    return node->callers && !g_str_equal(node->path, UNIT_ZONE) && !is_old_output &&
           (timing->all || (GPOINTER_TO_UINT(g_hash_table_lookup(timing->copies, node->value)) > 1 &&
                            unit_fs_mentions(trace->fs, node, timing->once)));
}

static void add_file(Trace *trace, GArray *entries, const Node *node, Used how, const Timing *timing)
{
    bool program = seen_is_program(node->kind);
    Digest digest;
    bool read = (how & USED_READ) && unit_fs_digest(trace->fs, node, &digest);
    g_autofree char *size = read ? NULL : g_strdup_printf("%" G_GINT64_FORMAT, unit_fs_file_size(trace->fs, node));
    g_autoptr(GString) value = g_string_new(read ? digest.hex : size);
    if (node->mode)
        g_string_append_printf(value, "%%%o", node->mode & ACCESSPERMS);
    if (time_matters(trace, node, timing))
        g_string_append_printf(value, "@%" G_GINT64_FORMAT, node->time);
    SeenKind kind = read ? (program ? SEEN_READ_PROGRAM : SEEN_READ) : program ? SEEN_PROBED_PROGRAM : SEEN_PROBED;
    add_seen(trace, entries, node->path, (Seen){kind, !node->callers, .value = value->str});
}

static void add_node(Trace *trace, GArray *entries, const Node *node, Used how, const Timing *timing)
{
    /* A compiler looks at its output before it writes it, and gives the same bytes whatever it finds. An archiver does
     * not. The caller also asks for "exact" where it matters how the old file is treated. */
    const Own *own = g_hash_table_lookup(trace->own, node->path);
    if (how == USED_PROBE && own && own->kind != OWN_NOTHING && !trace->command->exact)
        return;
    /* Nor does a temporary file beside it matter, whose name may be drawn by chance. */
    if (node->kind == SEEN_ABSENT && own && own->kind == OWN_NOTHING && unit_fs_is_live(trace->fs))
        return;
    g_autofree char *mode = node->mode ? g_strdup_printf("%%%o", node->mode & ACCESSPERMS) : NULL;
    if (node->status && path_below(trace->tmp, node->path) && how == USED_PROBE && node_is_folder(node) &&
        !node->callers)
        return;
    if (node->kind == SEEN_ABSENT)
        add_seen(trace, entries, node->path,
                 (Seen){how & USED_READ ? SEEN_WANTED : SEEN_ABSENT, !node->callers, .value = ""});
    else if (node->kind == SEEN_LINK || node_is_folder(node))
        add_seen(trace, entries, node->path,
                 (Seen){node_is_folder(node) ? SEEN_FOLDER : SEEN_LINK, !node->callers,
                        .value = mode && node_is_folder(node) ? mode : node->value});
    else
        add_file(trace, entries, node, how, timing);
    if ((how & USED_LIST) && node_is_folder(node))
        add_seen(
            trace, entries, node->path,
            (Seen){SEEN_LISTED, !node->callers, .name = ".", .value = unit_fs_names_digest(trace->fs, node->path).hex});
}

/* clang looks for ptxas whatever it compiles. */
static bool is_looked_for_in_vain(const Trace *trace, const char *name)
{
    g_autoptr(GPtrArray) programs = g_str_equal(name, "ptxas") ? trace_code(trace, false) : NULL;
    list_each (const Node, program, programs)
        if (g_str_equal(path_name(program->path), name))
            return false;
    return programs;
}

static void add_searches(Trace *trace, GArray *entries)
{
    map_each (key, same, trace->programs)
        add_seen(trace, entries, key, (Seen){SEEN_ON_PATH, true, .value = ""});
    map_each (key, same, trace->lacking) {
        bool nowhere = path_below(key, *trace->search_path) && !is_looked_for_in_vain(trace, path_name(key));
        strv_each (folder, trace->search_path) {
            g_autofree char *path = path_join(folder, path_name(key));
            nowhere = nowhere && g_hash_table_contains(trace->lacking, path);
        }
        if (nowhere)
            add_seen(trace, entries, key, (Seen){SEEN_ON_PATH, true, .value = SEEN_NOWHERE});
    }
}

GArray *trace_observation(Trace *trace, bool timed)
{
    /* A run that could not be followed may have read a file of which it has only the size. */
    list_each (const Node, node, trace->found.has_gaps || trace->found.has_appended ? unit_fs_inputs(trace->fs) : NULL)
        if (seen_is_probed(node->kind) && !g_hash_table_contains(trace->own, node->path) &&
            !path_below(node->path, UNIT_TMP))
            g_hash_table_insert(trace->used, (void *)node, GUINT_TO_POINTER(USED_READ));
    g_auto(Timing) timing = find_timing(trace, timed);
    GArray *entries = g_array_new(false, false, sizeof(Seen));
    map_each (key, how, trace->used)
        add_node(trace, entries, key, (Used)GPOINTER_TO_UINT(how), &timing);
    add_searches(trace, entries);
    return entries;
}

static GStrv take_sorted(GPtrArray *paths)
{
    g_ptr_array_sort(paths, text_compare);
    return paths->len > 0 ? g_strdupv((GStrv)paths->pdata) : NULL;
}

/* A worker's toolchain has been tried, and its traits name its variables. Of the caller's compiler that is so only
 * where it has a known name, and does not stand before another driver, as a wrapper does. */
static void list_strangers(const Trace *trace, GPtrArray *paths)
{
    g_autoptr(GPtrArray) programs = trace_code(trace, false), libraries = trace_code(trace, true);
    bool is_tried = !unit_fs_has_callers_compiler(trace->fs), any = false;
    unsigned drivers = 0;
    list_each (const Node, node, programs)
        drivers +=
            traits_knows(node->path) && !traits_is_part(node->path) && !traits_of(node->path)->searches_own_folder;
    list_each (const Node, node, programs) {
        bool is_strange = !is_tried && (!is_compilers(trace, node) || (drivers > 1 && !traits_is_part(node->path)));
        any |= is_strange;
        if (node->callers || is_strange)
            text_list_add_once(paths, node->path);
    }
    list_each (const Node, node, libraries)
        if (node->callers || (any && !g_regex_match_simple("/(ld-|ld64|libc[.-])[^/]*$", node->path, G_REGEX_RAW, 0)))
            text_list_add_once(paths, node->path);
}

void trace_describe(const Trace *trace, UnitResult *result)
{
    g_autoptr(GPtrArray) programs = text_list_new(), climbed = text_sorted_keys(trace->climbed);
    list_strangers(trace, programs);
    result->programs = take_sorted(programs);
    result->climbed = take_sorted(climbed);
}

bool trace_is_steady(const Trace *trace)
{
    map_each (key, how, trace->used) {
        const Node *node = key;
        bool is_only_passed = node_is_folder(node) && !(GPOINTER_TO_UINT(how) & USED_LIST);
        bool was_replaced = g_hash_table_contains(trace->own, node->path) && GPOINTER_TO_UINT(how) == USED_PROBE;
        if (!is_only_passed && !was_replaced && !unit_fs_is_unchanged(node))
            return false;
    }
    return true;
}

GPtrArray *trace_changes(const Trace *trace)
{
    GPtrArray *paths = text_list_new();
    map_each (path, own, trace->own)
        if (!path_below(path, trace->tmp))
            g_ptr_array_add(paths, g_strdup(path));
    g_ptr_array_sort(paths, text_compare);
    return paths;
}
