#include "common/observe/trace_state.h"

#include "common/base/path.h"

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
} Timing;

static void timing_clear(Timing *timing)
{
    g_hash_table_unref(timing->copies);
    g_regex_unref(timing->once);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Timing, timing_clear)

static Timing find_timing(const Trace *trace, bool timed)
{
    Timing timing = {timed || trace->command->timed, g_hash_table_new(g_str_hash, g_str_equal),
                     unit_fs_pattern("once|import")};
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
    return !node->toolchain && !g_str_equal(node->path, UNIT_ZONE) &&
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
    add_seen(trace, entries, node->path, (Seen){kind, node->toolchain, .value = value->str});
}

static void add_node(Trace *trace, GArray *entries, const Node *node, Used how, const Timing *timing)
{
    /* A compiler looks at its output before it writes it, and gives the same bytes whatever it finds. An archiver does
     * not. The caller also asks for "exact" where it matters how the old file is treated. */
    const Own *own = g_hash_table_lookup(trace->own, node->path);
    if (how == USED_PROBE && own && own->kind != OWN_NOTHING && !trace->command->exact)
        return;
    g_autofree char *mode = node->mode ? g_strdup_printf("%%%o", node->mode & ACCESSPERMS) : NULL;
    if (node->kind == SEEN_ABSENT)
        add_seen(trace, entries, node->path,
                 (Seen){how & USED_READ ? SEEN_WANTED : SEEN_ABSENT, node->toolchain, .value = ""});
    else if (node->kind == SEEN_LINK || node_is_folder(node))
        add_seen(trace, entries, node->path,
                 (Seen){node_is_folder(node) ? SEEN_FOLDER : SEEN_LINK, node->toolchain,
                        .value = mode && node_is_folder(node) ? mode : node->value});
    else
        add_file(trace, entries, node, how, timing);
    if ((how & USED_LIST) && node_is_folder(node))
        add_seen(trace, entries, node->path,
                 (Seen){SEEN_LISTED, node->toolchain, .name = ".",
                        .value = unit_fs_names_digest(trace->fs, node->path).hex});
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
    list_each (const Node, node, trace->found.has_gaps ? unit_fs_inputs(trace->fs) : NULL)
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
