#include "common/compilers/file_kind.h"

#include "common/base/path.h"
#include "common/base/text.h"

#include <string.h>

bool file_is_intermediate(const char *path)
{
    return g_strv_contains(WORDS(".s", ".i", ".ii", ".ptx", ".ll"), path_extension(path));
}

bool file_is_fortran(const char *path)
{
    const char *extension = path_extension(path);
    return *extension && g_ascii_tolower(extension[1]) == 'f' &&
           g_strv_contains(WORDS("", "or", "OR", "tn", "TN", "pp", "PP", "90", "95", "03", "08"), extension + 2);
}

bool file_is_source(const char *path)
{
    return file_is_intermediate(path) || file_is_fortran(path) ||
           g_strv_contains(WORDS(".c", ".cc", ".cpp", ".cxx", ".c++", ".C", ".S", ".cu", ".hip", ".kps", ".xpu", ".cl",
                                 ".m", ".cppm", ".ixx"),
                           path_extension(path));
}

bool file_is_header(const char *path)
{
    return g_strv_contains(
        WORDS(".h", ".hh", ".hpp", ".hxx", ".h++", ".H", ".cuh", ".inc", ".inl", ".ipp", ".tcc", ".tpp", ".def"),
        path_extension(path));
}

bool file_is_unasked_output(const char *path)
{
    return g_regex_match_simple("^([^.].*\\.s?mod|\\.args\\.[0-9]+)$", path_name(path), G_REGEX_RAW, 0);
}

bool file_is_precompiled(const char *path)
{
    return g_strv_contains(WORDS(".gch", ".pch", ".gcm", ".pcm"), path_extension(path));
}

bool file_is_input(const char *path)
{
    return file_is_source(path) || file_is_header(path) ||
           g_strv_contains(WORDS(".o", ".obj", ".a", ".so"), path_extension(path)) || strstr(path_name(path), ".so.");
}
