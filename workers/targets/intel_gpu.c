#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/targets/embed.h"
#include "workers/targets/targets.h"

/* ocloc is a stub that loads its compilers by name at run time. Its help lists the devices, and then their old names.
 */
#define OCLOC_FACTS                                                                                                    \
    "ocloc=$(command -v ocloc)\n"                                                                                      \
    "fact OCLOC \"$ocloc\"\n"                                                                                          \
    "tool ocloc \"$ocloc\"\n"                                                                                          \
    "\"$ocloc\" compile --help | sed -n 's/^ *<device_type> can be: //p' | sed 's/,* *\\(ip \\)*version .*//' |\n"     \
    "    tr -s ', ' '\\n' | sed 's/^/arch /'\n"                                                                        \
    "parts \"$ocloc\"\n"                                                                                               \
    "library=$(ldd \"$ocloc\" | sed -n 's/.*libocloc.* => \\(.*\\)\\/.*/\\1/p')\n"                                     \
    "parts \"$library\"/libigc.so.? \"$library\"/libigdfcl.so.?\n"

static const char ocloc_probe[] = "system_host\n" OCLOC_FACTS "\"$ocloc\" query OCL_DRIVER_VERSION >/dev/null\n"
                                  "fact version \"$(tr -d '\\0' <OCL_DRIVER_VERSION)\"\n"
                                  "echo 'kernel void k(void) {}' >k.cl\n"
                                  "\"$ocloc\" compile -file k.cl -spv_only >&2\n";

/* icpx runs ocloc for ahead-of-time code, and works without it otherwise. */
static const char icpx_probe[] =
    "host_tools \"$DIR/bin/icx\" \"$DIR/bin/icpx\" ''\n"
    "fact version \"$(\"$cxx\" --version | sed -n '1s/^.*Compiler \\([0-9.]*\\).*/\\1/p')\"\n"
    "fact feature sycl\n"
    "tool icx \"$cc\"\n"
    "tool icpx \"$cxx\"\n"
    "for name in CMPLR_ROOT CMAKE_PREFIX_PATH; do fact $name \"$DIR\"; done\n"
    "fact runtime \"$DIR/lib\"\n"
    "fact link-flag \"-L$DIR/lib\"\n"
    "for name in clang sycl-post-link llvm-link llvm-spirv; do parts \"$DIR/bin/compiler/$name\"; done\n"
    "if command -v ocloc >/dev/null; then\n" OCLOC_FACTS "fi\n";

/* SYCL that is not compiled ahead of time also runs on a CPU's runtime. */
static const char runs[] =
    "if [ -w /dev/dri/renderD128 ]; then\n"
    "    fact runs any\n"
    "elif [ -x \"$DIR/bin/sycl-ls\" ] && LD_LIBRARY_PATH=$DIR/lib sycl-ls 2>&1 | grep -q :cpu; then\n"
    "    fact runs sycl\n"
    "fi\n";

static void add_cxx_flags(GPtrArray *words, const Job *job G_GNUC_UNUSED, const JobSettings *settings)
{
    if (!text_is_among("sycl", settings->features))
        return;
    text_list_extend(words, WORDS("-fsycl"));
    g_autofree char *devices = text_join(",", settings->arch);
    if (!*devices)
        return;
    text_list_extend(words, WORDS("-Wno-unused-command-line-argument", "-fsycl-targets=spir64_gen", "-Xs"));
    text_list_add_printf(words, "-device %s", devices);
}

static bool embed(Plan *plan, const Source *source, GError **error)
{
    const char *path = path_below(source->absolute, LAYOUT_SRC);
    g_autofree char *symbol = embed_symbol(path);
    const char *other = g_hash_table_lookup(plan->embedded, symbol);
    if (other)
        return fail(error, FARM_ERROR_INVALID, "'%s' and '%s' would both be embedded as '%s'; rename or exclude one",
                    other, source->path, symbol);
    g_hash_table_insert(plan->embedded, g_strdup(symbol), g_strdup(source->path));

    /* No code of the job's has run yet, so a link cannot change between this check and the reading. */
    g_autofree char *given = g_build_filename(plan->job->task->workspace, "src", NULL);
    g_autofree char *root = fs_real_path(given);
    g_autofree char *link = path_join(given, path);
    g_autofree char *real = fs_real_path(link);
    g_autoptr(GBytes) contents = real && path_below(real, root) ? fs_read_file(AT_FDCWD, real, 4 * MIB, NULL) : NULL;
    if (!contents)
        return fail(error, FARM_ERROR_INVALID, "'%s' cannot be embedded: it is no file of the project, or passes 4 MiB",
                    source->path);
    const EmbedSettings *settings = source->settings->embed;
    g_autofree char *text =
        embed_source(path, contents, settings && settings->minify,
                     settings && settings->namespace ? settings->namespace : EMBED_NAMESPACE, error);
    g_autofree char *name = g_strconcat(source->id, ".embedded", NULL);
    g_autofree char *file = path_join(LAYOUT_PLAN, name);
    plan_deliver(plan, "embed", file, "%s.cpp", symbol);
    return text && job_write(plan->job, name, text, error);
}

static GPtrArray *ocloc_options(const Job *job, const Source *source, GError **error)
{
    g_autoptr(GPtrArray) options = text_list_new();
    strv_each (folder, job->includes->pdata) {
        g_autofree char *plain = flags_plain_path(job, folder, error);
        if (!plain)
            return NULL;
        text_list_extend(options, WORDS("-I", plain));
    }
    text_list_extend(options, job->debug ? WORDS("-g", "-cl-opt-disable") : WORDS("-DNDEBUG"));
    job_settings_add_flags(source->settings, options, "opencl");
    return g_steal_pointer(&options);
}

/* Each run gets a folder of its own, because ocloc writes files beside the one that was asked for. */
static void add_step(Plan *plan, const Source *source, const char *input, const char *options, const char *device)
{
    g_autofree char *folder = g_strconcat(source->id, ".", device ? device : "spirv", NULL);
    g_autofree char *output = g_strconcat(folder, device ? "/kernel" : "/kernel.spv", NULL);
    g_autoptr(GPtrArray) command =
        text_list_of(WORDS(LAYOUT_LAUNCHER, toolchain_variable(plan->job->toolchain, "OCLOC"), "compile", "-file",
                           input, "-options", options, "-out_dir", folder, "-output", "kernel", "-output_no_suffix"));
    text_list_extend(command, device ? WORDS("-device", device) : WORDS("-spv_only"));
    g_autoptr(GString) line = g_string_new("{ said=$(");
    text_append_words(line, text_list_words(command));
    g_string_append(line, "); status=$?; printf '%s\\n' \"$said\" | sed -E '/^(Build succeeded|Command was: |In file "
                          "included from [0-9]+:[0-9]+:$|$)/d'; [ $status = 0 ]; }");
    g_autofree char *title = g_strdup_printf("%s for %s", source->path, device ? device : "SPIR-V");
    plan_add_line(plan, title, WORDS(output), NULL, line->str);
    if (device)
        plan_deliver(plan, "binary", output, "%s.%s.bin", source->stem, device);
    else
        plan_deliver(plan, "spirv", output, "%s.spv", source->stem);
}

static bool compile_kernel(Plan *plan, const Source *source, GError **error)
{
    if (plan_wants(plan, "embed") && !embed(plan, source, error))
        return false;
    if (!source->language || (!plan_wants(plan, "spirv") && !plan_wants(plan, "binary")))
        return true;
    if (!toolchain_variable(plan->job->toolchain, "OCLOC"))
        return fail(error, FARM_ERROR_INVALID, "'%s' needs ocloc; install it on the worker", source->path);

    /* ocloc names its main file by a number, finds no header beside it, and has no quoting for defines.
     * A file that includes the source has none of these troubles. */
    g_autoptr(GString) preamble = g_string_new(NULL);
    strv_each (define, plan->job->defines->pdata)
        flags_append_define(preamble, define);
    g_autofree char *input = plan_write_includer(plan, source, preamble->str, error);
    g_autoptr(GPtrArray) words = input ? ocloc_options(plan->job, source, error) : NULL;
    if (!words)
        return false;
    g_autofree char *options = text_join(" ", text_list_words(words));
    if (plan_wants(plan, "spirv"))
        add_step(plan, source, input, options, NULL);
    if (plan_wants(plan, "binary"))
        strv_each (device, source->settings->arch)
            add_step(plan, source, input, options, device);
    return true;
}

const Target target_intel_gpu = {
    .name = "intel-gpu",
    .drivers = (const Driver[]){{"ocloc", "ocloc", WORDS("/usr/local"), WORDS(script_gcc_family, ocloc_probe, runs)},
                                {"icpx", "icpx", WORDS("/opt/intel/oneapi/compiler/latest"),
                                 WORDS(script_gcc_family, icpx_probe, runs)},
                                {0}},
    .default_arch = WORDS("dg2", "pvc"),
    .default_product = "binary",
    .devices = WORDS("/dev/dri"),
    .can_run = "[ -w /dev/dri/renderD128 ] || { [ -z \"$ACCELFARM_ARCH\" ] && sycl-ls | grep -q :cpu; }",
    .add_cxx_flags = add_cxx_flags,
    .compile_kernel = compile_kernel,
};
