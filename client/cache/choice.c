#include "client/cache/choice.h"

#include "common/base/path.h"

#define MAX_SUGGESTIONS 10

static bool holds_any(const GArray *items, const char *path)
{
    array_each (const ArchiveItem, item, items)
        if (path_below(item->path, path))
            return true;
    return !*path;
}

static GArray *fail_absent(const GArray *items, const char *path, GError **error)
{
    g_autoptr(GPtrArray) saved = text_list_new();
    array_each (const ArchiveItem, item, items)
        if (saved->len <= MAX_SUGGESTIONS && !path_any_holds(text_list_words(saved), item->path))
            g_ptr_array_add(saved, g_strdup(saved->len < MAX_SUGGESTIONS ? item->path : "..."));
    g_autofree char *names = text_join(", ", text_list_words(saved));
    return fail_null(error, FARM_ERROR_INVALID, "the entry lacks '%s', so nothing is restored; it holds %s", path,
                     *names ? names : "nothing");
}

GArray *choice_make(const GArray *items, Words paths, GError **error)
{
    strv_each (path, paths)
        if (!holds_any(items, path))
            return fail_absent(items, path, error);
    GArray *chosen = g_array_new(false, false, sizeof(ArchiveItem));
    /* By a file's first item in `items`: how many were chosen up to and including the one that stands for it. */
    g_autofree unsigned *ends = g_new0(unsigned, items->len);
    for (unsigned i = 0; i < items->len; i++) {
        ArchiveItem item = g_array_index(items, ArchiveItem, i);
        const char *path = item.path;
        if (paths[0] && !path_any_holds(paths, path))
            continue;
        unsigned first = item.kind == ARCHIVE_HARD_LINK ? item.first : i;
        if (ends[first]) {
            item.first = ends[first] - 1;
        } else {
            item = g_array_index(items, ArchiveItem, first);
            item.path = path;
            ends[first] = chosen->len + 1;
        }
        g_array_append_val(chosen, item);
    }
    return chosen;
}
