#include "workers/targets/targets.h"

static const Target *const targets[] = {&target_s390x, &target_x86_avx512, &target_cuda, &target_xpu,
                                        &target_intel_gpu};

const Target *targets_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++)
        if (g_str_equal(targets[i]->name, name))
            return targets[i];
    return NULL;
}

const char *targets_arch(const json_t *settings)
{
    const char *arch = json_string_value(json_array_get(json_object_get(settings, "arch"), 0));
    return arch ? arch : targets_find(json_text(settings, "target"))->default_arch[0];
}
