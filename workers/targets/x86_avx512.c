#include "workers/job/flags.h"

#define LEVEL_FACTS "fact arch avx512 avx2 baseline\n"

static const char gcc_probe[] = "require_machine \"$DIR/bin/gcc\" x86_64\n"
                                "gcc_family ''\n" LEVEL_FACTS;

static const char clang_probe[] = "require_machine \"$DIR/bin/clang\" x86_64\n"
                                  "host_tools \"$DIR/bin/clang\" \"$DIR/bin/clang++\" ''\n"
                                  "fact version \"$(\"$cc\" -dumpversion)\"\n"
                                  "fact llvm yes\n"
                                  "tool clang \"$cc\"\n"
                                  "tool clang++ \"$cxx\"\n"
                                  "march_names \"$cc\"\n" LEVEL_FACTS;

#define AVX2_FLAGS "-march=x86-64", "-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2"

static const struct {
    const char *name;
    Words flags;
} levels[] = {
    {"baseline", WORDS("-march=x86-64")},
    {"avx2", WORDS(AVX2_FLAGS)},
    {"avx512", WORDS(AVX2_FLAGS, "-mavx512f", "-mavx512vl", "-mavx512bw", "-mavx512dq", "-mavx512cd", "-mclflushopt",
                     "-mxsavec", "-mxsaves", "-mprefer-vector-width=512")},
};

static void add_host_flags(GPtrArray *words, const json_t *settings)
{
    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++) {
        if (g_str_equal(levels[i].name, targets_arch(settings))) {
            flags_add(words, levels[i].flags);
            return;
        }
    }
    flags_add_printf(words, "-march=%s", targets_arch(settings));
}

/* Every vector extension that the job's flags turn on must be one that this CPU has. */
static const char can_run[] = "extensions() { \"$@\" -dM -E -x c /dev/null | grep -oE "
                              "'__(AVX|AMX|SSE|SSSE|FMA|F16C|BMI)[0-9A-Z_]*__' | sort -u; }\n"
                              "[ -z \"$(comm -23 <(extensions \"$CC\") <(extensions /usr/bin/cc -march=native))\" ]";

const Target target_x86_avx512 = {
    .name = "x86-avx512",
    .drivers = (const Driver[]){{"gcc", "gcc", NULL, gcc_probe}, {"clang", "clang", NULL, clang_probe}, {0}},
    .default_arch = WORDS("avx512"),
    .default_product = "static",
    .can_run = can_run,
    .add_host_flags = add_host_flags,
};
