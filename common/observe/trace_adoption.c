#include "common/observe/trace_state.h"

#include "common/base/path.h"

#include <string.h>

static bool is_same_file(const Trace *trace, const Node *node, const Seen *seen)
{
    if (!(seen_is_read(node->kind) || seen_is_probed(node->kind)) ||
        seen_is_program(node->kind) != seen_is_program(seen->kind))
        return false;
    Digest digest;
    return seen_is_probed(seen->kind)
               ? g_ascii_strtoll(seen->value, NULL, 10) == unit_fs_file_size(trace->fs, node)
               : unit_fs_digest(trace->fs, node, &digest) && g_str_has_prefix(seen->value, digest.hex);
}

static bool is_as_seen(const Trace *trace, const Node *node, const Seen *seen)
{
    if (g_hash_table_contains(trace->own, node->path))
        return false;
    if (seen_is_absent(seen->kind))
        return node->kind == SEEN_ABSENT;
    if (seen->kind == SEEN_LINK)
        return node->kind == SEEN_LINK && g_str_equal(node->value, seen->value);
    if (seen->kind == SEEN_FOLDER || seen->kind == SEEN_LISTED)
        return node_is_folder(node) &&
               (seen->kind == SEEN_FOLDER || g_str_equal(unit_fs_names_digest(trace->fs, node->path).hex, seen->value));
    return is_same_file(trace, node, seen);
}

static Used use_of(const Seen *seen)
{
    return seen->kind == SEEN_LISTED                               ? USED_LIST
           : seen_is_read(seen->kind) || seen->kind == SEEN_WANTED ? USED_READ
                                                                   : USED_PROBE;
}

bool trace_adopt(Trace *trace, const GArray *seen, const char *except)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_sized_new(seen->len);
    array_each (const Seen, each, seen) {
        g_autofree char *path = each->kind == SEEN_LISTED ? g_strdup(each->folder) : seen_path(each);
        /* What a search of PATH found, and did not find, has entries of its own. */
        const Node *node =
            each->kind == SEEN_ON_PATH || path_below(path, except) ? NULL : unit_fs_find(trace->fs, path);
        if (node && !is_as_seen(trace, node, each))
            return false;
        g_ptr_array_add(nodes, (Node *)node);
    }
    list_each (Node, node, nodes)
        if (node)
            g_hash_table_insert(trace->used, node,
                                GUINT_TO_POINTER(GPOINTER_TO_UINT(g_hash_table_lookup(trace->used, node)) |
                                                 use_of(&g_array_index(seen, Seen, node_index))));
    return true;
}
