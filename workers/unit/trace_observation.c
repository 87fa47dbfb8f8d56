#include "workers/unit/trace_state.h"

#include "common/path.h"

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

/* gcc takes two "#pragma once" headers of equal content and time for one, so such files' times matter too. */
static bool time_matters(const Trace *trace, const Node *node, GHashTable *copies)
{
    return !node->toolchain &&
           (json_flag(trace->command, "timed") || (GPOINTER_TO_UINT(g_hash_table_lookup(copies, node->value)) > 1 &&
                                                   world_mentions(trace->world, node, WORDS("once", "import"))));
}

static void add_file(Trace *trace, GArray *entries, const Node *node, Used how, GHashTable *copies)
{
    bool program = node->kind == SEEN_READ_PROGRAM || node->kind == SEEN_PROBED_PROGRAM;
    Digest digest;
    bool read = (how & USED_READ) && world_digest(trace->world, node, &digest);
    g_autofree char *size = read ? NULL : g_strdup_printf("%" G_GINT64_FORMAT, world_file_size(trace->world, node));
    g_autoptr(GString) value = g_string_new(read ? digest.hex : size);
    if (time_matters(trace, node, copies))
        g_string_append_printf(value, "@%" G_GINT64_FORMAT, node->time);
    SeenKind kind = read ? (program ? SEEN_READ_PROGRAM : SEEN_READ) : program ? SEEN_PROBED_PROGRAM : SEEN_PROBED;
    add_seen(trace, entries, node->path, (Seen){kind, node->toolchain, .value = value->str});
}

static void add_node(Trace *trace, GArray *entries, const Node *node, Used how, GHashTable *copies)
{
    /* A compiler looks at its output before it replaces it, and does the same whatever it finds. An archiver does not.
     */
    const Own *own = g_hash_table_lookup(trace->own, node->path);
    if (how == USED_PROBE && own && own->kind != OWN_NOTHING && !json_flag(trace->command, "exact"))
        return;
    if (node->kind == SEEN_ABSENT)
        add_seen(trace, entries, node->path,
                 (Seen){how & USED_READ ? SEEN_WANTED : SEEN_ABSENT, node->toolchain, .value = ""});
    else if (node->kind == SEEN_LINK || node_is_folder(node))
        add_seen(trace, entries, node->path,
                 (Seen){node_is_folder(node) ? SEEN_FOLDER : SEEN_LINK, node->toolchain, .value = node->value});
    else
        add_file(trace, entries, node, how, copies);
    if ((how & USED_LIST) && node_is_folder(node))
        add_seen(
            trace, entries, node->path,
            (Seen){SEEN_LISTED, node->toolchain, .name = ".", .value = world_listing(trace->world, node->path).hex});
}

GArray *trace_observation(Trace *trace)
{
    GHashTableIter iterator;
    void *key, *how;
    /* A run that could not be followed may have read a file of which it has only the size. */
    const GPtrArray *inputs = world_inputs(trace->world);
    for (unsigned i = 0; trace->has_gaps && i < inputs->len; i++) {
        const Node *node = inputs->pdata[i];
        if (seen_is_probed(node->kind) && !g_hash_table_contains(trace->own, node->path) &&
            !path_below(node->path, UNIT_TMP))
            g_hash_table_insert(trace->used, (void *)node, GUINT_TO_POINTER(USED_READ));
    }
    g_autoptr(GHashTable) copies = g_hash_table_new(g_str_hash, g_str_equal);
    for (g_hash_table_iter_init(&iterator, trace->used); g_hash_table_iter_next(&iterator, &key, &how);) {
        const Node *node = key;
        if (seen_is_read(node->kind) && (GPOINTER_TO_UINT(how) & USED_READ))
            g_hash_table_insert(copies, node->value,
                                GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(copies, node->value)) + 1));
    }
    GArray *entries = g_array_new(false, false, sizeof(Seen));
    for (g_hash_table_iter_init(&iterator, trace->used); g_hash_table_iter_next(&iterator, &key, &how);)
        add_node(trace, entries, key, (Used)GPOINTER_TO_UINT(how), copies);
    for (g_hash_table_iter_init(&iterator, trace->programs); g_hash_table_iter_next(&iterator, &key, NULL);)
        add_seen(trace, entries, key, (Seen){SEEN_ON_PATH, true, .value = ""});
    return entries;
}
