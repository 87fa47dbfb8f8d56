#include "client/cache/choice.h"

#include "common/base/path.h"

#define MAX_SUGGESTIONS 10

static bool holds_any(const GArray *items, const char *path)
{
    for (unsigned i = 0; i < items->len; i++)
        if (path_below(g_array_index(items, Listed, i).path, path))
            return true;
    return !*path;
}

static bool fail_absent(const GArray *items, const char *path, GError **error)
{
    g_autoptr(GPtrArray) saved = text_list_new();
    for (unsigned i = 0; i < items->len && saved->len <= MAX_SUGGESTIONS; i++) {
        const char *other = g_array_index(items, Listed, i).path;
        if (!path_any_holds(text_list_words(saved), other))
            g_ptr_array_add(saved, g_strdup(saved->len < MAX_SUGGESTIONS ? other : "..."));
    }
    g_autofree char *names = text_join(", ", text_list_words(saved));
    return fail(error, FARM_ERROR_INVALID, "the entry lacks '%s', so nothing is restored; it holds %s", path,
                *names ? names : "nothing");
}

GArray *choice_make(const GArray *items, Words paths, GError **error)
{
    strv_each (path, paths)
        if (!holds_any(items, path)) {
            fail_absent(items, path, error);
            return NULL;
        }
    GArray *chosen = g_array_new(false, false, sizeof(Listed));
    /* By a file's first item in `items`: how many were chosen up to and including the one that stands for it. */
    g_autofree unsigned *ends = g_new0(unsigned, items->len);
    for (unsigned i = 0; i < items->len; i++) {
        Listed item = g_array_index(items, Listed, i);
        const char *path = item.path;
        if (paths[0] && !path_any_holds(paths, path))
            continue;
        unsigned first = item.kind == LISTED_HARD_LINK ? item.first : i;
        if (ends[first]) {
            item.first = ends[first] - 1;
        } else {
            item = g_array_index(items, Listed, first);
            item.path = path;
            ends[first] = chosen->len + 1;
        }
        g_array_append_val(chosen, item);
    }
    return chosen;
}
