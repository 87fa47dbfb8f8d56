#include "common/observe/chance.h"

#include "common/base/path.h"

#include <fnmatch.h>

/* A string table stores "time" as the end of a longer name, if it has one. */
#define SOURCES_OF_CHANCE                                                                                              \
    "time\\x00|gettimeofday|timespec_get|clock3now|getrandom|getentropy|arc4random|random_device|\\x00clock\\x00"

/* These have such functions for temporary names and file times, or for others to call. */
static const char *const steady[] = {"ld-linux*", "ld64.so*", "libc.so*", "libstdc++.so*", "dash",    "make", "ninja",
                                     "cp",        "mv",       "ln",       "sed",           "install", "grep", "diff",
                                     "mkdir",     "sleep",    NULL};

/* Compilers show the clock only through macros, which the verdict looks for. */
static bool is_part_of(Words toolchain_files, const UnitFs *fs, const char *path)
{
    strv_each (file, toolchain_files) {
        g_autofree char *real = unit_fs_real_path(fs, file);
        if (g_strcmp0(real, path) == 0)
            return true;
    }
    return strstr(path, "/lib/gcc") || strstr(path, "/libexec/gcc/");
}

/* A script is judged by its interpreter. */
static GPtrArray *find_unknown(Words toolchain_files, const UnitFs *fs, const Trace *trace, bool libraries)
{
    g_autoptr(GRegex) script = unit_fs_pattern("\\A#!");
    GPtrArray *nodes = trace_code(trace, libraries);
    for (unsigned i = nodes->len; i > 0; i--) {
        const Node *node = nodes->pdata[i - 1];
        bool known = unit_fs_matches(fs, node, script);
        strv_each (pattern, node->toolchain ? steady : NULL)
            known = known || fnmatch(pattern, path_name(node->path), 0) == 0;
        if (known || (node->toolchain && is_part_of(toolchain_files, fs, node->path)))
            g_ptr_array_remove_index_fast(nodes, i - 1);
    }
    return nodes;
}

bool chance_is_possible(Words toolchain_files, const UnitFs *fs, const Trace *trace)
{
    g_autoptr(GPtrArray) code = find_unknown(toolchain_files, fs, trace, false);
    if (code->len > 0)
        g_ptr_array_extend_and_steal(code, find_unknown(toolchain_files, fs, trace, true));
    g_autoptr(GRegex) sources = unit_fs_pattern(SOURCES_OF_CHANCE);
    list_each (const Node, node, code)
        if (unit_fs_matches(fs, node, sources))
            return true;
    return trace_findings(trace)->ran_own || trace_findings(trace)->read_random;
}
