#include "common/compilers/traits.h"

#include "common/base/path.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>

#define MARKED(...) ((const Marked[]){__VA_ARGS__, {0}})
#define FLAGS(...) ((const Flag[]){__VA_ARGS__, {0}})

/* clang-format off */
static const Traits any_tool = {
    "tool",
    .flags = FLAGS(
        {WORDS("--output"),                                        MEANS_OUTPUT, VALUE_NEXT},
        {WORDS("-o"),                                              MEANS_OUTPUT, VALUE_JOINED},
        {WORDS("--dependency-file", "--MD"),                       MEANS_DEPFILE, VALUE_NEXT},
        {WORDS("-Map", "--Map", "--out-implib"),                   MEANS_SIDE_OUTPUT, VALUE_NEXT},
        {WORDS("-I", "-L", "-T"),                                  MEANS_PATH, VALUE_JOINED},
        {WORDS("-rpath*", "--rpath*", "-R*"),                  MEANS_BUILDS_PATHS_IN},
        {WORDS("--version", "--help*"),                            MEANS_QUESTION}),
    .variables = WORDS("SOURCE_DATE_EPOCH", "TZ", "TZDIR", "NO_COLOR", "POSIXLY_CORRECT", "LD_RUN_PATH", "LD_LIBRARY_PATH",
                       "LDEMULATION", "GNUTARGET", "COLLECT_NO_DEMANGLE", "LLD_*", "MOLD_*"),
};

/* The assembler's listing, as in -adhln=FILE. */
#define LISTING_FLAGS WORDS("-a", "-a+([cdghlmns])")

/* It has clang's flags and variables too, since other drivers and wrappers may run either. */
static const Traits gcc = {
    "gcc", WORDS("gcc", "g++", "cc", "c++", "gfortran", "f77", "f95"), &any_tool,
    FLAGS(
        {WORDS("-MF"),                                             MEANS_DEPFILE, VALUE_JOINED},
        {WORDS("-dependency-file"),                                MEANS_DEPFILE, VALUE_NEXT},
        {WORDS("-MD", "-MMD"),                                     MEANS_DEPFILE, VALUE_PASSED},
        {WORDS("-MD", "-MMD", "--write-dependencies", "--write-user-dependencies"), MEANS_LISTS_TOO},
        {WORDS("-M", "-MM", "--dependencies", "--user-dependencies"), MEANS_LISTS_ONLY | MEANS_NO_LINK},
        {WORDS("-J"),                                              MEANS_SIDE_OUTPUT, VALUE_JOINED},
        {WORDS("-MJ"),                                             MEANS_SIDE_OUTPUT | MEANS_BUILDS_PATHS_IN, VALUE_JOINED},
        {WORDS("-dumpdir", "-dumpbase", "-aux-info", "-module-dir", "--serialize-diagnostics"), MEANS_SIDE_OUTPUT, VALUE_NEXT},
        {LISTING_FLAGS,                                            MEANS_SIDE_OUTPUT, VALUE_PASSED},
        {WORDS("-isystem", "-iquote", "-idirafter", "-include", "-imacros", "-B", "-F"), MEANS_PATH, VALUE_JOINED},
        {WORDS("-D", "--define-macro"),                            MEANS_TEXT | MEANS_MACRO, VALUE_JOINED},
        {WORDS("-U"),                                              MEANS_TEXT, VALUE_JOINED},
        {WORDS("-MT", "-MQ"),                                      MEANS_TEXT | MEANS_RULE, VALUE_JOINED},
        {WORDS("-MP", "-MG"),                                      MEANS_RULE},
        {WORDS("-f*-prefix-map"),                                  MEANS_TEXT | MEANS_PREFIX_MAP, VALUE_NEXT},
        {WORDS("-x"),                                              MEANS_TEXT | MEANS_LANGUAGE, VALUE_JOINED},
        {WORDS("-march"),                                          MEANS_TEXT | MEANS_MACHINE, VALUE_NEXT},
        {WORDS("-Xclang", "-Xpreprocessor", "-Xassembler", "-Xlinker"), MEANS_PASSED_ON, VALUE_NEXT},
        {WORDS("-E"),                                              MEANS_PREPROCESS | MEANS_NO_LINK},
        {WORDS("-c", "-S", "-r", "-fsyntax-only"),                 MEANS_NO_LINK},
        {WORDS("-fprofile-*", "-*-coverage", "--coverage"),        MEANS_BUILDS_PATHS_IN},
        {WORDS("-flto", "-flto=*"),                                MEANS_RANDOM_NAMES}),
    .variables = WORDS("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "OBJC_INCLUDE_PATH", "OBJCPLUS_INCLUDE_PATH", "LIBRARY_PATH",
          "COMPILER_PATH", "LPATH", "GCC_*", "TERM_URLS", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "CXX_MODULE_MAPPER",
          "CCC_*", "CLANG_*", "CC_PRINT_*", "CC_LOG_*", "RC_DEBUG_*", "SDKROOT", "*_DEPLOYMENT_TARGET"),
    {
        [ASK_COMPILE] = WORDS("-c"),                  [ASK_OUTPUT] = WORDS("-o", ""),
        [ASK_RELEASE] = WORDS("-O3", "-DNDEBUG"),     [ASK_DEBUG] = WORDS("-O0", "-g"),
        [ASK_DEFINE] = WORDS("-D"),                   [ASK_INCLUDE] = WORDS("-I"),
        [ASK_SYSTEM_INCLUDE] = WORDS("-idirafter"),   [ASK_DEBUG_PREFIX] = WORDS("-fdebug-prefix-map="),
        [ASK_MACHINE] = WORDS("-march="),             [ASK_SEED] = WORDS("-frandom-seed="),
        [ASK_POSITION_INDEPENDENT] = WORDS("-fPIC"),  [ASK_COLOURS] = WORDS("-fdiagnostics-color=always"),
        [ASK_OPENMP] = WORDS("-fopenmp"),             [ASK_VECTORIZATION_REPORT] = WORDS("-fopt-info-vec-optimized-missed"),
        [ASK_LIBRARY_FOLDER] = WORDS("-L"),           [ASK_INDIRECT_FOLDER] = WORDS("-Wl,-rpath-link,"),
        [ASK_RUN_PATH] = WORDS("-Wl,-rpath,"),        [ASK_SHARED_LIBRARY] = WORDS("-shared", "-Wl,-soname,"),
        [ASK_MATHS] = WORDS("-lm"),                   [ASK_FORTRAN_RUNTIME] = WORDS("-lgfortran"),
        [ASK_MODULE_FOLDER] = WORDS("-J"),            [ASK_UNDO_RELEASE] = WORDS("-UNDEBUG", "-U_FORTIFY_SOURCE"),
        [ASK_FILE_PREFIX] = WORDS("-ffile-prefix-map="),
        [ASK_PREPROCESS] = WORDS("-E"),               [ASK_CHECK_ONLY] = WORDS("-fsyntax-only"),
        [ASK_USED_MACROS] = WORDS("-dU"),
    },
    .marked = MARKED(
        {WORDS("-gz*", "--compress-debug-sections*", "-flto*", "-fprofile-*", "-fauto-profile*", "-fbranch-probabilities",
               "-f*-coverage*", "--coverage", "-fcoverage-*", "-fmodule*", "-foffload*", "[a-z]*-header", "-x*-header", "-save-temps*", "-fdump-*",
               "-fplugin*", "-specs*", "--specs*", "-fcanon-prefix-map", "-f*list=*", "-fsanitize-@(address|memory)-*", "-P",
               "-fdiagnostics-format*", "-fmessage-length=[1-9]*", "-Wimplicit-fallthrough=1", "-wrapper", "-v", "-H",
               "-time*", "-f*-report*", "-fopt-info*", "-fpreprocessed", "-fdirectives-only", "-traditional*"), MARK_OPAQUE},
        {WORDS("-g*3", "-frecord-*", "-fverbose-asm", "-d[DMNU]", "-Wunused-macros"), MARK_MACROS},
        {WORDS("-g", "-g[!0]*", "-fsanitize=*", "-fcontracts", "-fopenacc"), MARK_LOCATIONS}),
    .depfile_width = 72,
};

/* It writes its inputs' times into a precompiled header or a module, and checks them when it reads one. */
static const Traits clang = {
    "clang", WORDS("clang", "clang++"), &gcc,
    FLAGS(
        {WORDS("-fmodules-cache-path"),                            MEANS_CACHE_FOLDER, VALUE_NEXT},
        {WORDS("--offload-arch", "--cuda-gpu-arch"),               MEANS_TEXT | MEANS_GPU_ARCH, VALUE_NEXT},
        {WORDS("-cc1*"),                                           MEANS_INNER_PASS},
        {WORDS("-fmodule-output=*"),                               MEANS_SIDE_OUTPUT, VALUE_NEXT}),
    WORDS("-*-pch*", "[a-z]*-header", "-x*-header", "-fmodule*", "-fprebuilt-*", "-include", "--precompile", "-emit-ast", "*.@(pch|gch|pcm|h|hpp)"),
    .variables = WORDS("HIP_PATH", "HIP_DEVICE_LIB_PATH", "ROCM_PATH"),
    .asks = {[ASK_VECTORIZATION_REPORT] = WORDS("-Rpass=loop-vectorize", "-Rpass-missed=loop-vectorize"),
             [ASK_OWN_PATH] = WORDS("-no-canonical-prefixes"), [ASK_CHECK_ONLY] = WORDS("-fsyntax-only", "-Qunused-arguments"),
             [ASK_USED_MACROS] = WORDS(NULL)},
    .marked = MARKED(
        {WORDS("-emit-*", "-fembed-*", "-gembed-source", "-fsycl*", "-fopenmp-targets*", "--offload*", "--cuda*", "--hip*",
               "-f@(memory-profile|xray|pass-plugin|time-trace|save-optimization)*", "-funique-internal-linkage-names",
               "-include-pch", "--system-header-prefix*", "-fdiagnostics-absolute-paths", "-R*", "--config*", "-mllvm"), MARK_OPAQUE},
        {WORDS("-fdebug-macro", "-grecord-*", "-W@(everything|reserved-*|documentation*)"), MARK_MACROS}),
    .hashes_sources = true, .depfile_width = 75,
    .obeys_epoch_from = 16,
};

static const Traits *const rows[] = {
    &gcc,
    &clang,
    &(const Traits){"cpp", WORDS("cpp"), &gcc, .always = MEANS_PREPROCESS | MEANS_NO_LINK, .without_files = MEANS_STDIN},
    &(const Traits){
        "icx", WORDS("icx", "icpx"), &clang,
        FLAGS({WORDS("-fsycl-targets*"), MEANS_SLOW_LINK}),
        .variables = WORDS("IGC_*", "SYCL_*", "ICX*", "ICPX*"),
        /* It links the maths library itself. Asked for it, it takes its own as a shared library. */
        {[ASK_OPENMP] = WORDS("-qopenmp"), [ASK_MATHS] = WORDS(NULL),
         [ASK_THREADS] = WORDS("-Wno-unused-command-line-argument", "-fsycl-max-parallel-link-jobs=")},
        .passes = WORDS("ocloc"),
    },
    &(const Traits){
        "nvcc", WORDS("nvcc"), &gcc,
        FLAGS(
            {WORDS("--output-file"),                               MEANS_OUTPUT, VALUE_NEXT},
            {WORDS("--dependency-output"),                         MEANS_DEPFILE, VALUE_NEXT},
            {WORDS("-odir", "--output-directory", "-keep-dir", "--keep-dir"), MEANS_SIDE_OUTPUT, VALUE_NEXT},
            {WORDS("-optf", "--options-file"),                     MEANS_RESPONSE_FILE, VALUE_NEXT},
            {WORDS("-Xcompiler", "--compiler-options"),            MEANS_COMMAND_LINE, VALUE_NEXT},
            {WORDS("-ccbin", "--compiler-bindir"),                 MEANS_PATH | MEANS_HOST_COMPILER, VALUE_NEXT},
            {WORDS("-arch", "--gpu-architecture", "-gencode", "--generate-code"), MEANS_TEXT | MEANS_GPU_ARCH, VALUE_NEXT},
            {WORDS("--generate-dependencies", "--generate-nonsystem-dependencies"), MEANS_LISTS_ONLY | MEANS_NO_LINK},
            {WORDS("--generate-*dependencies-with-compile"),       MEANS_LISTS_TOO},
            {WORDS("-dc", "-dw", "-dlink", "-fatbin", "-lib", "-cuda", "--@(fatbin|lib|cuda|compile|device-@(c|w|link))"), MEANS_NO_LINK},
            {WORDS("-ptx", "--ptx", "-cubin", "--cubin", "-optix-ir", "--optix-ir"), MEANS_NO_LINK | MEANS_ONE_GPU},
            {WORDS("-dryrun", "--dryrun"),                         MEANS_QUESTION},
            {WORDS("-keep", "--keep"),                             MEANS_KEEP},
            {WORDS("-jobserver", "--jobserver"),                   MEANS_JOBSERVER}),
        .variables = WORDS("NVCC_*", "PTXAS_FLAGS", "CUDAFE_FLAGS", "CICC_FLAGS", "NVVM_*", "INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES"),
        {[ASK_SEED] = WORDS("--frandom-seed="), [ASK_KEEP_IN] = WORDS("--keep", "--keep-dir="),
         [ASK_FILE_PREFIX] = WORDS("-Xcompiler=-ffile-prefix-map="), [ASK_PREPROCESS] = WORDS(NULL),
         [ASK_THREADS] = WORDS("--threads=")},
        .passes = WORDS("cudafe++", "cicc", "ptxas"), .device_linkers = WORDS("nvlink"), .thread_flags = WORDS("-t", "--threads"),
        /* Its fat binaries are compressed, and it makes symbols for a device link unique by the source's path. */
        .marked = MARKED({WORDS("-G", "--device-debug", "-lineinfo", "--generate-line-info", "-rdc*", "--relocatable-*", "-dc",
                                "--device-c", "-dlto", "*lto_*", "-src-in-ptx", "--source-in-ptx", "-C", "-CC"), MARK_OPAQUE}),
        .drops_comments = true, .searches_own_folder = true, .names_from_time = true,
    },
    &(const Traits){
        "hipcc", WORDS("hipcc"), &clang,
        FLAGS(
            {WORDS("--amdgpu-target"),                             MEANS_TEXT | MEANS_GPU_ARCH, VALUE_NEXT},
            {WORDS("--genco"),                                     MEANS_NO_LINK},
            {WORDS("--short-version", "--cxxflags", "--ldflags"),  MEANS_QUESTION}),
        .variables = WORDS("HIP_*", "HIPCC_*", "ROCM_*", "HCC_*", "HSA_PATH", "DEVICE_LIB_PATH", "CUDA_PATH"),
        .marked = MARKED({WORDS("*"), MARK_OPAQUE}), .asks_gpu_through = "/sys/class/kfd", .obeys_epoch_from = 6,
    },
    &(const Traits){
        "ocloc", WORDS("ocloc"), &gcc,
        FLAGS(
            {WORDS("-output"),                                     MEANS_OUTPUT, VALUE_NEXT},
            {WORDS("-output_*")},
            {WORDS("-device"),                                     MEANS_TEXT | MEANS_GPU_ARCH, VALUE_NEXT},
            {WORDS("-out_dir"),                                    MEANS_SIDE_OUTPUT, VALUE_NEXT},
            {WORDS("-options", "-internal_options"),               MEANS_COMMAND_LINE, VALUE_NEXT}),
        .variables = WORDS("IGC_*"), .asks = {[ASK_FILE_PREFIX] = WORDS(NULL)},
        .marked = MARKED({WORDS("*"), MARK_OPAQUE}), .flags_within = "-options", .always = MEANS_NO_LINK,
        .obeys_epoch_from = INT_MAX,
    },
    &(const Traits){"as", WORDS("as"), &any_tool, FLAGS({WORDS("-a*([cdghlmns])=*"), MEANS_SIDE_OUTPUT, VALUE_NEXT}), .without_files = MEANS_STDIN},
    &(const Traits){"ar", WORDS("ar"), &any_tool, FLAGS({WORDS("-M"), MEANS_STDIN}), .asks = {[ASK_ARCHIVE] = WORDS("rcsD")}, .edits_in_place = true},
    &(const Traits){"editing binutils", WORDS("ranlib", "strip", "objcopy"), &any_tool, .edits_in_place = true},
    &(const Traits){"other binutils", WORDS("ld", "nm", "objdump", "readelf", "elfconv"), &any_tool},
};

const Traits traits_any_command = {"any command", NULL, &gcc, .always = MEANS_TIMED, .edits_in_place = true};

static const Flag variable_meanings[] = {
    {WORDS("LD_RUN_PATH"),                                         MEANS_PATH | MEANS_BUILDS_PATHS_IN},
    {WORDS("*PATH", "SDKROOT"),                                    MEANS_PATH},
    {WORDS("*FLAGS", "*FLAGS_APPEND", "*INCLUDES", "LIBRARIES", "CXX_MODULE_MAPPER"), MEANS_COMMAND_LINE},
    {WORDS("HCC_AMDGPU_TARGET"),                                   MEANS_GPU_ARCH},
    {WORDS("*DEPENDENCIES*"),                                      MEANS_DEPFILE},
};
/* clang-format on */

const char traits_native_pattern[] = "(?<![\\w-])(--?[a-z-]*(arch|architecture|cpu|tune|target)[= ]native|-xHost)\\b"
                                     "|_ARCHITECTURES(:\\w+)?=native\\b";
const char traits_random_pattern[] = "--build-id=uuid";

bool traits_mentions_native(const char *text)
{
    return (strstr(text, "native") || strstr(text, "xHost")) &&
           g_regex_match_simple(traits_native_pattern, text, G_REGEX_RAW, 0);
}

bool traits_uses_jobserver(const char *program)
{
    return g_str_equal(program, "lto-wrapper");
}

static const Traits *find_row(const char *program)
{
    g_auto(GStrv) parts = g_strsplit(path_name(program), "-", -1);
    const char *name = "";
    strv_each (part, parts)
        name = g_ascii_isdigit(*part) ? name : part;
    for (size_t i = 0; i < G_N_ELEMENTS(rows); i++)
        if (g_strv_contains(rows[i]->tools, name))
            return rows[i];
    return NULL;
}

const Traits *traits_of(const char *program)
{
    const Traits *row = find_row(program);
    return row ? row : &gcc;
}

bool traits_knows(const char *program)
{
    return find_row(program);
}

bool traits_obeys(const Traits *traits, const Traits *other)
{
    return traits && (traits == other || traits_obeys(traits->base, other));
}

const char *traits_language_of_driver(const char *program)
{
    const char *name = path_name(program);
    if (strstr(name, "++") || g_str_has_prefix(name, "icpx"))
        return "cxx";
    return strstr(name, "fortran") || g_str_has_suffix(name, "f77") || g_str_has_suffix(name, "f95") ? "fortran" : "c";
}

const char *traits_language_named(const char *name)
{
    const char *const starts[][2] = {{"c++", "cxx"},     {"cu", "cuda"},     {"hip", "hip"},      {"c", "c"},
                                     {"f77", "fortran"}, {"f95", "fortran"}, {"assembler", "asm"}};
    for (size_t i = 0; i < G_N_ELEMENTS(starts); i++)
        if (g_str_has_prefix(name, starts[i][0]))
            return starts[i][1];
    return NULL;
}

static bool is_wild(char c)
{
    return c == '*' || c == '[' || c == '?' || c == '@';
}

/* Most patterns are decided without fnmatch(), which matters for a command of hundreds of words. */
static bool matches(const char *pattern, const char *word)
{
    if (*pattern != *word && !is_wild(*pattern))
        return false;
    size_t plain = strcspn(pattern, "*[?@+!\\");
    if (strncmp(pattern, word, plain) != 0)
        return false;
    if (!pattern[plain])
        return !word[plain];
    if (*pattern == '*' && !strpbrk(pattern + 1, "*[?(\\"))
        return g_str_has_suffix(word, pattern + 1);
    return fnmatch(pattern, word, FNM_EXTMATCH) == 0;
}

static bool matches_any(Words patterns, const char *word)
{
    strv_each (pattern, patterns)
        if (matches(pattern, word))
            return true;
    return false;
}

static bool is_flag(const Flag *flag, const char *word, const char *name, const char **value)
{
    const char *equals = strchr(word, '=');
    *value = flag->form != VALUE_NONE && equals ? equals + 1 : NULL;
    if (flag->form != VALUE_JOINED)
        return matches_any(flag->spellings, word) || (*value && matches_any(flag->spellings, name));
    strv_each (spelling, flag->spellings) {
        if (spelling[1] != word[1] || !g_str_has_prefix(word, spelling))
            continue;
        const char *rest = word + strlen(spelling);
        *value = *rest ? rest + (*rest == '=') : NULL;
        return true;
    }
    return false;
}

const Flag *traits_find_flag(const Traits *traits, const char *word, bool passed_on, const char **value)
{
    g_autofree char *name = g_strndup(word, strcspn(word, "="));
    for (; traits && *word; traits = traits->base)
        for (const Flag *flag = traits->flags; flag && flag->spellings; flag++)
            if ((passed_on || flag->form != VALUE_PASSED) && is_flag(flag, word, name, value))
                return flag;
    *value = NULL;
    return NULL;
}

Mark traits_marks(const Traits *traits, const char *word)
{
    Mark marks = 0;
    for (; traits; traits = traits->base)
        for (const Marked *row = traits->marked; row && row->patterns; row++)
            marks |= matches_any(row->patterns, word) ? row->marks : 0;
    return marks;
}

bool traits_is_part(const char *program)
{
    const Traits *row = find_row(program);
    return (row && !traits_obeys(row, &gcc)) ||
           matches_any(WORDS("cc1*", "collect2", "lto1", "lto-wrapper", "f951", "ld.*", "*-ld.*", "ld-linux*",
                             "ld64.so*", "lld", "mold", "cicc", "ptxas", "fatbinary", "cudafe++", "nvlink", "sh",
                             "dash", "bash"),
                       path_name(program));
}

bool traits_is_timed(const Traits *traits, const char *word)
{
    return traits && (matches_any(traits->timed_words, word) || traits_is_timed(traits->base, word));
}

static bool is_number(const char *text)
{
    return text && *text && !text[strspn(text, G_CSET_DIGITS)];
}

unsigned traits_thread_words(const Traits *traits, Words argv, unsigned index)
{
    strv_each (flag, traits->thread_flags) {
        const char *rest = g_str_has_prefix(argv[index], flag) ? argv[index] + strlen(flag) : NULL;
        /* After such a flag, it is a word for another program. */
        if (!rest || index == 0 || matches_any(WORDS("-X+([a-z])", "--*-options"), argv[index - 1]))
            continue;
        if (is_number(*rest ? rest + (*rest == '=') : argv[index + 1]))
            return *rest ? 1 : 2;
    }
    return 0;
}

bool traits_reads_variable(const Traits *traits, const char *name)
{
    for (size_t i = 0; traits == &traits_any_command && i < G_N_ELEMENTS(rows); i++)
        if (traits_reads_variable(rows[i], name))
            return true;
    return matches_any(traits->variables, name) || (traits->base && traits_reads_variable(traits->base, name));
}

Meaning traits_variable_means(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(variable_meanings); i++)
        if (matches_any(variable_meanings[i].spellings, name))
            return variable_meanings[i].means;
    return 0;
}

void traits_ask(const Traits *traits, GPtrArray *words, Ask ask, const char *value)
{
    while (traits && !traits->asks[ask])
        traits = traits->base;
    strv_each (word, traits ? traits->asks[ask] : NULL)
        g_ptr_array_add(words, g_strconcat(word, word_at[1] ? NULL : value, NULL));
}
