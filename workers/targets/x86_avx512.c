#include "workers/targets/targets.h"

#define LEVEL_FACTS "fact arch avx512 avx2 baseline\n"

static const char gcc_probe[] = "require_machine \"$DIR/bin/gcc\" x86_64\n"
                                "gcc_family ''\n" LEVEL_FACTS;

static const char clang_probe[] = "require_machine \"$DIR/bin/clang\" x86_64\n"
                                  "host_tools \"$DIR/bin/clang\" \"$DIR/bin/clang++\" ''\n"
                                  "fact version \"$(\"$cc\" -dumpversion)\"\n"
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

static void add_cpu_flags(GPtrArray *words, const Job *job, const JobSettings *settings)
{
    for (size_t i = 0; i < G_N_ELEMENTS(levels); i++) {
        if (g_str_equal(levels[i].name, *settings->arch)) {
            text_list_extend(words, levels[i].flags);
            return;
        }
    }
    flags_add_machine(words, job, settings);
}

/* One compile tries every -march name against the extensions that this CPU lacks; a process for each takes a second. */
static const char runs[] =
    "lacking=$(gcc -march=native -Q --help=target |\n"
    "    sed -En 's/^ +-m((avx|amx|sse|ssse|fma|f16c|bmi)[^[:space:]]*).*\\[disabled.*/\\1/p' | tr a-z.- A-Z__ |\n"
    "    sed 's/.*/ || defined __&__/' | tr -d '\\n')\n"
    "[ -z \"$lacking\" ] || march_names gcc | while read -r _ arch; do\n"
    "    printf '#pragma GCC %s\\n' push_options \"target \\\"arch=$arch\\\"\"\n"
    "    printf '#if !(0%s)\\n#pragma message \"runs %s\"\\n#endif\\n' \"$lacking\" \"$arch\"\n"
    "    echo '#pragma GCC pop_options'\n"
    "done | gcc -march=x86-64 -fsyntax-only -fno-diagnostics-show-caret -x c - 2>&1 | grep -o 'runs [a-z0-9-]*' |\n"
    "    sed -e p -e 's/ x86-64$/ baseline/' -e 's/ x86-64-v3$/ avx2/' -e 's/ x86-64-v4$/ avx512/'\n";

/* Every vector extension that the job's flags turn on must be one that this CPU has. */
static const char can_run[] =
    "extensions() { \"$@\" -dM -E -x c /dev/null | grep -oE "
    "'__(AVX|AMX|SSE|SSSE|FMA|F16C|BMI)[0-9A-Z_]*__' | sort -u; }\n"
    "[ -z \"$(comm -23 <(extensions \"$CC\") <(extensions \"$CC_FOR_BUILD\" -march=native))\" ]";

const Target target_x86_avx512 = {
    .name = "x86-avx512",
    .drivers = (const Driver[]){{"gcc", "gcc", NULL, WORDS(script_gcc_family, gcc_probe, runs)},
                                {"clang", "clang", NULL, WORDS(script_gcc_family, clang_probe, runs)},
                                {0}},
    .default_arch = WORDS("avx512"),
    .cpu_flag = "avx512f",
    .can_run = can_run,
    .add_cpu_flags = add_cpu_flags,
};
