#include "workers/targets/targets.h"

const Target target_s390x = {
    .name = "s390x",
    .drivers =
        (const Driver[]){{"gcc", "s390x-linux-gnu-gcc", NULL, WORDS(script_gcc_family, "cross_gcc s390x big\n")}, {0}},
    .default_arch = WORDS("z14"),
    .add_cpu_flags = flags_add_machine,
};
