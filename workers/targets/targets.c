#include "workers/targets/targets.h"

#define TARGET(file, ...) extern const Target target_##file;
#include "common/project/targets.def"
#undef TARGET

const Target *const targets_all[] = {
#define TARGET(file, ...) &target_##file,
#include "common/project/targets.def"
    NULL};
