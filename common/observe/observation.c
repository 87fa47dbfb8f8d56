#include "common/observe/observation.h"

#include "common/base/path.h"

#include <string.h>

static int compare_seen(const void *a, const void *b)
{
    const Seen *left = a, *right = b;
    int order = strcmp(left->folder, right->folder);
    order = order ? order : strcmp(left->name, right->name);
    return order ? order : (int)left->kind - (int)right->kind;
}

void observation_encode(GArray *entries, GString *out)
{
    g_array_sort(entries, compare_seen);
    const char *folder = NULL;
    array_each (const Seen, seen, entries) {
        if (g_strcmp0(folder, seen->folder) != 0)
            g_string_append_c(g_string_append(out, seen->folder), '\0');
        folder = seen->folder;
        g_string_append_printf(out, "%c%c%s%c%s%c", seen->kind, seen->toolchain ? 'T' : 'I', seen->value, '\0',
                               seen->name, '\0');
    }
}

GArray *observation_decode(const char *data, size_t size, GError **error)
{
    g_autoptr(GArray) entries = g_array_sized_new(false, false, sizeof(Seen), (unsigned)(size / 48));
    const char *folder = NULL, *at = data, *end = data + size;
    bool valid = size == 0 || end[-1] == '\0';
    while (valid && at < end) {
        const char *text = at;
        at += strlen(at) + 1;
        if (*text == '/') {
            folder = text;
            continue;
        }
        valid = folder && at < end && *text && strchr("dlfxpqaons", *text) && text[1] && *at && !strchr(at, '/');
        if (valid) {
            g_array_append_vals(entries, &(Seen){(SeenKind)*text, text[1] == 'T', folder, at, text + 2}, 1);
            at += strlen(at) + 1;
        }
    }
    if (valid)
        return g_steal_pointer(&entries);
    return fail_null(error, FARM_ERROR_CORRUPT, "an observation is malformed at byte %td", at - data);
}

Digest observation_names_digest(const GPtrArray *names)
{
    g_autoptr(Hasher) hasher = hasher_new();
    strv_each (name, names->pdata)
        if (!g_str_equal(name, ".git"))
            hasher_add_text(hasher, name);
    return hasher_finish(hasher);
}

bool observation_is_reserved(const char *path, bool bare)
{
    return (path_any_holds(WORDS("/proc", "/sys", "/dev"), path) && !path_below(path, UNIT_SHARED_MEMORY)) ||
           (!bare && path_any_holds(WORDS("/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc/ld.so.cache"), path));
}

bool seen_is_read(SeenKind kind)
{
    return kind == SEEN_READ || kind == SEEN_READ_PROGRAM;
}

bool seen_is_program(SeenKind kind)
{
    return kind == SEEN_READ_PROGRAM || kind == SEEN_PROBED_PROGRAM;
}

bool seen_is_input(const Seen *seen)
{
    return seen_is_read(seen->kind) && !seen->toolchain;
}

bool seen_is_probed(SeenKind kind)
{
    return kind == SEEN_PROBED || kind == SEEN_PROBED_PROGRAM;
}

bool seen_is_absent(SeenKind kind)
{
    return kind == SEEN_ABSENT || kind == SEEN_WANTED;
}

char *seen_path(const Seen *seen)
{
    return path_join(seen->folder, g_str_equal(seen->name, ".") ? "" : seen->name);
}
