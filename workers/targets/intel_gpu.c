#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "workers/targets/embed.h"
#include "workers/targets/targets.h"

extern const char script_intel_runtime[];

/* ocloc is a stub that loads its compilers by name at run time. Its help lists the devices, and then their old names.
 */
#define OCLOC_FACTS                                                                                                    \
    "ocloc=$(command -v ocloc)\n"                                                                                      \
    "fact OCLOC \"$ocloc\"\n"                                                                                          \
    "compilers kernel \"$ocloc\"\n"                                                                                    \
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
    "fact vendor-link-flag -static-intel\n"
    "fact ACCELFARM_RUNTIME \"$DIR/lib\"\n"
    "for name in clang sycl-post-link llvm-link llvm-spirv; do parts \"$DIR/bin/compiler/$name\"; done\n"
    "if command -v ocloc >/dev/null; then\n" OCLOC_FACTS "fi\n";

/* SYCL that is not compiled ahead of time also runs on a CPU's runtime. */
static const char runs[] =
    "if writable /dev/dri/renderD*; then\n"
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

static bool set_up(Job *job, GError **error)
{
    return !*job_variable(job, "ACCELFARM_RUNTIME") || job_write(job, "finish", script_intel_runtime, error);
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

    job_watch_read(plan->job->watch, source->absolute);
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

static bool add_includes(GPtrArray *words, const Job *job, GError **error)
{
    strv_each (folder, job->includes->pdata) {
        g_autofree char *plain = flags_plain_path(job, folder, error);
        if (!plain)
            return false;
        text_list_extend(words, WORDS("-I", plain));
    }
    return true;
}

static bool add_kernel_flags(GPtrArray *words, const Job *job, const JobSettings *settings,
                             const char *compiler G_GNUC_UNUSED, GError **error)
{
    g_autofree char *devices = text_join(",", settings->arch);
    if (*devices)
        text_list_add_printf(words, "-device=%s", devices);
    strv_each (define, job->defines->pdata)
        text_list_add_printf(words, "-D%s", define);
    job_settings_add_flags(settings, words, "opencl");
    return add_includes(words, job, error);
}

static GPtrArray *ocloc_options(const Job *job, const Source *source, GError **error)
{
    g_autoptr(GPtrArray) options = text_list_new();
    if (!add_includes(options, job, error))
        return NULL;
    text_list_extend(options, job->debug ? WORDS("-g", "-cl-opt-disable") : WORDS("-DNDEBUG"));
    job_settings_add_flags(source->settings, options, "opencl");
    return g_steal_pointer(&options);
}

/* Runs `command` for each of `devices`, where NULL is none at all, until one works. */
static void add_step(Plan *plan, const char *title, const char *output, Words command, Words devices)
{
    g_autoptr(GString) line = g_string_new("{ ");
    strv_each (device, devices ? devices : WORDS("")) {
        g_string_append(line, "said=$(");
        text_append_words(line, command);
        text_append_words(line, *device ? WORDS("-device", device) : NULL);
        g_string_append(line, device_at[1] ? ") || " : "); ");
    }
    g_string_append(line, "status=$?; printf '%s\\n' \"$said\" | sed -E '/^(Build succeeded|Command was: |In file "
                          "included from [0-9]+:[0-9]+:$|$)/d'; [ $status = 0 ]; }");
    plan_add_line(plan, title, WORDS(output), NULL, line->str);
}

/* Each run gets a folder of its own, because ocloc writes files beside the one that was asked for. */
static GPtrArray *ocloc_command(const Job *job, const char *input, const char *options, const char *folder)
{
    return text_list_of(WORDS(LAYOUT_LAUNCHER, toolchain_variable(job->toolchain, "OCLOC"), "compile", "-file", input,
                              "-options", options, "-out_dir", folder, "-output_no_suffix", "-output"));
}

static void add_binary(Plan *plan, const Source *source, const char *input, const char *options, const char *device)
{
    /* From 23.30, ocloc adds ".bin" to most other names. */
    g_autofree char *folder = g_strconcat(source->id, ".", device, NULL);
    g_autofree char *output = path_join(folder, "kernel.out");
    g_autoptr(GPtrArray) command = ocloc_command(plan->job, input, options, folder);
    text_list_extend(command, WORDS(path_name(output)));
    g_autofree char *title = g_strdup_printf("%s for %s", source->path, device);
    add_step(plan, title, output, text_list_words(command), WORDS(device));
    plan_deliver(plan, "binary", output, "%s.%s.bin", source->stem, device);
}

/* A kernel may use the extensions of a device that the manifest names. Where that names none, SPIR-V is for any. */
static void add_spirv(Plan *plan, const Source *source, const char *input, const char *options)
{
    const Job *job = plan->job;
    Words archs = source->settings->arch;
    bool named = json_object_get(job->request->settings, "arch") || !g_strv_equal(archs, job->settings->arch);
    g_autofree char *folder = g_strconcat(source->id, ".spirv", NULL);
    g_autofree char *output = path_join(folder, "kernel.spv");
    g_autoptr(GPtrArray) command = ocloc_command(job, input, options, folder);
    text_list_extend(command, WORDS("kernel", "-spv_only"));
    g_autofree char *title = g_strdup_printf("%s for SPIR-V", source->path);
    add_step(plan, title, output, text_list_words(command), named && *archs ? archs : NULL);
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
        add_spirv(plan, source, input, options);
    if (plan_wants(plan, "binary"))
        strv_each (device, source->settings->arch)
            add_binary(plan, source, input, options, device);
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
    .can_run = "for device in /dev/dri/renderD*; do [ ! -w \"$device\" ] || exit 0; done\n"
               "[ -z \"$ACCELFARM_ARCH\" ] && sycl-ls | grep -q :cpu",
    .device_choice = "ZE_AFFINITY_MASK",
    .kernels_never_link = true,
    .add_kernel_flags = add_kernel_flags,
    .add_cxx_flags = add_cxx_flags,
    .set_up = set_up,
    .compile_kernel = compile_kernel,
};
