#include "common/compilers/fortran.h"

/* clang-format off */
#define GAP "(?:[ \\t]|&[ \\t\\r]*\\n[ \\t]*&?)"
#define STATEMENT "(?:^(?:[ \\t]*!\\$)?|;)[ \\t]*(?:\\d+[ \\t]+)?"
static const char fortran_pattern[] =
    STATEMENT "(?:"
    "use(?:" GAP "*(?:," GAP "*non_intrinsic" GAP "*)?::" GAP "*|" GAP "+)(?<used>\\w+)"
    "|module" GAP "+(?<module>\\w+)(?=[ \\t\\r]*(?:[!;]|$))"
    "|submodule" GAP "*\\(" GAP "*(?<ancestor>\\w+)" GAP "*(?::" GAP "*(?<parent>\\w+)" GAP "*)?\\)" GAP "*(?<submodule>\\w+)"
    "|#?[ \\t]*include[ \\t]*['\"](?<included>[^'\"\\n]+))";
/* clang-format on */

/* Fortran's names have no case, and its compilers write them small. */
static void add_module(GPtrArray *list, const char *ancestor, const char *name, const char *extension)
{
    g_autofree char *file = g_strconcat(ancestor, *ancestor && *name ? "@" : "", name, extension, NULL);
    if (*name || *ancestor)
        g_ptr_array_add(list, g_ascii_strdown(file, -1));
}

static char *group(const GMatchInfo *match, const char *name)
{
    char *text = g_match_info_fetch_named(match, name);
    return text ? text : g_strdup("");
}

void fortran_scan(GBytes *text, GPtrArray *needed, GPtrArray *written, GPtrArray *included)
{
    g_autoptr(GRegex) pattern =
        g_regex_new(fortran_pattern, G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_MULTILINE, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    size_t size = g_bytes_get_size(text);
    g_regex_match_full(pattern, size ? g_bytes_get_data(text, NULL) : "", (gssize)size, 0, 0, &match, NULL);
    for (; g_match_info_matches(match); g_match_info_next(match, NULL)) {
        g_autofree char *used = group(match, "used"), *module = group(match, "module");
        g_autofree char *ancestor = group(match, "ancestor"), *parent = group(match, "parent");
        g_autofree char *submodule = group(match, "submodule"), *file = group(match, "included");
        add_module(needed, "", used, ".mod");
        add_module(needed, ancestor, parent, ".smod");
        add_module(written, "", module, ".mod");
        add_module(written, "", module, ".smod");
        add_module(written, ancestor, submodule, ".smod");
        if (*file)
            text_list_add_once(included, file);
    }
}
