#include "common/project/target.h"

#include "common/base/path.h"

#define LINKED "objects", "static", "shared", "executable"
#define HOST_FEATURES "openmp", "vectorization-report", "old-cxx-abi"

static const TargetFacts targets[] = {
    {"s390x", NULL, WORDS(LINKED), WORDS(HOST_FEATURES), false},
    {"x86-avx512", NULL, WORDS(LINKED), WORDS(HOST_FEATURES), false},
    {"cuda", WORDS(".cu"), WORDS(LINKED, "ptx", "cubin"), WORDS(HOST_FEATURES, "separable"), true},
    {"xpu", WORDS(".kps", ".xpu"), WORDS(LINKED), WORDS(HOST_FEATURES), false},
    {"intel-gpu", WORDS(".cl"), WORDS(LINKED, "binary", "spirv", "embed"), WORDS(HOST_FEATURES, "sycl"), true},
};

static const struct {
    const char *name;
    Words extensions;
} languages[] = {
    {"c", WORDS(".c")},
    {"cxx", WORDS(".cc", ".cpp", ".cxx", ".c++", ".C")},
    {"asm", WORDS(".s", ".S")},
    {"cuda", WORDS(".cu")},
    {"xpu", WORDS(".kps", ".xpu")},
    {"opencl", WORDS(".cl")},
};

const TargetFacts *target_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (g_strcmp0(targets[i].name, name) == 0)
            return &targets[i];
    return NULL;
}

GPtrArray *target_names(void)
{
    GPtrArray *names = text_list_new();
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        g_ptr_array_add(names, g_strdup(targets[i].name));
    return names;
}

const char *target_language_of(const char *path)
{
    for (size_t i = 0; i < G_N_ELEMENTS(languages); i++)
        if (g_strv_contains(languages[i].extensions, path_extension(path)))
            return languages[i].name;
    return NULL;
}
