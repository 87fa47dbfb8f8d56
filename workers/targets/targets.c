#include "workers/targets/targets.h"

extern const Target target_s390x, target_x86_avx512, target_cuda, target_xpu, target_intel_gpu;
const Target *const targets_all[] = {&target_s390x, &target_x86_avx512, &target_cuda,
                                     &target_xpu,   &target_intel_gpu,  NULL};
