#include "common/project/target.h"

#include "common/base/path.h"
#include "common/compilers/file_kind.h"

#include <string.h>

static const TargetFacts targets[] = {
#define TARGET(file, ...) {__VA_ARGS__},
#include "common/project/targets.def"
};

const char *const target_host_languages[] = {"c", "cxx", "fortran", "asm", NULL};

const TargetFacts *target_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (g_strcmp0(targets[i].name, name) == 0)
            return &targets[i];
    return NULL;
}

GPtrArray *target_names(void)
{
    return target_choices(NULL, "target");
}

GPtrArray *target_choices(const TargetFacts *only, const char *key)
{
    bool flags = g_str_equal(key, "flags"), produce = g_str_equal(key, "produce"),
         features = g_str_equal(key, "features");
    GPtrArray *words = text_list_of(flags      ? WORDS("all", "c", "cxx", "c++", "cpp", "fortran", "asm")
                                    : produce  ? WORDS("objects", "static", "shared", "executable")
                                    : features ? WORDS("openmp", "vectorization-report", "old-cxx-abi")
                                               : NULL);
    for (const TargetFacts *row = targets; row < targets + G_N_ELEMENTS(targets); row++)
        strv_each (word, produce ? row->produce : features ? row->features : WORDS(flags ? row->language : row->name))
            if (!only || row == only)
                text_list_add_once(words, word);
    return words;
}

char *target_base_arch(const char *target, const char *arch)
{
    const TargetFacts *row = target_find(target);
    return g_strndup(arch, strcspn(arch, row && row->arch_separators ? row->arch_separators : ""));
}

const char *target_language_of(const char *path)
{
    const char *extension = path_extension(path);
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (text_is_among(extension, targets[i].kernel_extensions))
            return targets[i].language;
    return g_str_equal(extension, ".c")                                           ? "c"
           : text_is_among(extension, WORDS(".cc", ".cpp", ".cxx", ".c++", ".C")) ? "cxx"
           : text_is_among(extension, WORDS(".s", ".S"))                          ? "asm"
           : file_is_fortran(path)                                                ? "fortran"
                                                                                  : NULL;
}

bool target_is_host_language(const char *language)
{
    return language && text_is_among(language, target_host_languages);
}
