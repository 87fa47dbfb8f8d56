#include "workers/targets/targets.h"

const Target target_aarch64 = {
    .name = "aarch64",
    .drivers =
        (const Driver[]){{"gcc", "aarch64-linux-gnu-gcc", NULL, WORDS(script_gcc_family, "cross_gcc aarch64 little\n")},
                         {0}},
    .default_arch = WORDS("armv8-a"),
    .add_cpu_flags = flags_add_machine,
};
