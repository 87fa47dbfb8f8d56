#include "common/base/path.h"
#include "common/observe/observation.h"
#include "workers/job/wrappers.h"
#include "workers/targets/targets.h"

#include <string.h>

extern const char script_cuda_devices[];

/* --list-gpu-code leaves out names that nvcc accepts, such as sm_90a; its help has them all. */
static const char probe[] =
    "system_host\n"
    "nvcc=$DIR/bin/nvcc\n"
    "fact NVCC \"$nvcc\"\n"
    "tool nvcc \"$nvcc\"\n"
    "fact version \"$(\"$nvcc\" --version | sed -n 's/^Cuda compilation tools.* V//p')\"\n"
    "\"$nvcc\" --help | grep -o \"'sm_[0-9a-z]*'\" | tr -d \\' | sort -uV >archs\n"
    "sed 's/^/arch /' archs\n"
    "for each in $(realpath -qe \"$nvcc\" /usr/local/cuda*/bin/nvcc /usr/lib/nvidia-cuda-toolkit/bin/nvcc | sort -u); "
    "do\n"
    "    compilers kernel \"$each\"\n"
    "    \"$each\" --help | grep -q frandom-seed || fact unseeded \"$each\"\n"
    "done\n"
    "\"$nvcc\" --dryrun -c -x cu /dev/null >steps 2>&1 || { cat steps >&2; exit 1; }\n"
    "for folder in $(sed -n 's/^#\\$ LIBRARIES=//p' steps | tr -d '\"' | sed 's/-L//g'); do\n"
    "    case $folder in */stubs) stubs=$folder ;; *) libraries=$(realpath -m \"$folder\") ;; esac\n"
    "done\n"
    "fact link-flag \"-L${libraries:=$DIR/lib64}\" \"-L$(realpath -m \"${stubs:-$libraries/stubs}\")\" "
    "\"-Wl,-rpath-link,$libraries\"\n"
    "fact runtime \"$libraries\"\n"
    "fact flag \"-idirafter${libraries%/*}/include\"\n"
    "for name in CUDA_HOME CUDA_PATH CUDAToolkit_ROOT; do fact $name \"$DIR\"; done\n"
    /* CMake's modules do not know where conda keeps the headers and libraries. */
    "for name in CUDA_INC_PATH CUDA_LIB_PATH CMAKE_PREFIX_PATH; do fact $name \"${libraries%/*}\"; done\n"
    "parts \"$nvcc\" \"$DIR/nvvm/bin/cicc\" \"$DIR/bin/ptxas\" \"$DIR/bin/cudafe++\" \"$DIR/bin/fatbinary\" "
    "\"$DIR/bin/nvlink\"\n"
    "\"$nvcc\" -E -x cu /dev/null >/dev/null\n";

static const char *number_of(const char *arch)
{
    return arch + strlen("sm_");
}

/* Of sm_90 and sm_90a the plain one is higher here, because only its PTX runs on later GPUs. */
static const char *highest_arch(Words archs)
{
    const char *highest = archs[0];
    strv_each (arch, archs) {
        long difference = strtol(number_of(arch), NULL, 10) - strtol(number_of(highest), NULL, 10);
        if (difference > 0 || (difference == 0 && strlen(arch) < strlen(highest)))
            highest = arch;
    }
    return highest;
}

static void add_code_flags(GPtrArray *words, Words archs)
{
    strv_each (arch, archs)
        text_list_add_printf(words, "-gencode=arch=compute_%s,code=%s", number_of(arch), arch);
    if (*archs)
        text_list_add_printf(words, "-gencode=arch=compute_%s,code=compute_%s", number_of(highest_arch(archs)),
                             number_of(highest_arch(archs)));
}

/* nvcc splits values at commas and hands them to a shell, so any that is not plain goes through a file or a link. */
static bool add_preprocessor_flags(GPtrArray *words, const Job *job, GError **error)
{
    g_autoptr(GString) header = g_string_new(NULL);
    strv_each (define, job->defines->pdata) {
        if (flags_is_plain(define))
            text_list_add_printf(words, "-D%s", define);
        else
            flags_append_define(header, define);
    }
    strv_each (folder, job->includes->pdata) {
        g_autofree char *plain = flags_plain_path(job, folder, error);
        if (!plain)
            return false;
        text_list_add_printf(words, "-I%s", plain);
    }
    if (header->len > 0)
        text_list_extend(words, WORDS("-include", LAYOUT_PLAN "/defines.h"));
    return header->len == 0 || job_write(job, "defines.h", header->str, error);
}

static bool add_nvcc_flags(GPtrArray *words, const Job *job, const JobSettings *settings, GError **error)
{
    const char *host_compiler = toolchain_variable(job->toolchain, "CXX");
    g_autoptr(GPtrArray) host = text_list_new();
    flags_add_host(host, job, settings, host_compiler);
    text_list_extend(words, WORDS("--forward-unknown-to-host-compiler", "-Wno-deprecated-gpu-targets"));
    text_list_add_printf(words, "-ccbin=%s", host_compiler);
    strv_each (flag, host->pdata)
        text_list_add_printf(words, "-Xcompiler=%s", flag);
    job_settings_add_flags(settings, words, "cuda");
    return add_preprocessor_flags(words, job, error);
}

static GPtrArray *nvcc_command(const Job *job, const JobSettings *settings, GError **error)
{
    g_autoptr(GPtrArray) words = text_list_of(WORDS(toolchain_variable(job->toolchain, "NVCC")));
    return add_nvcc_flags(words, job, settings, error) ? g_steal_pointer(&words) : NULL;
}

static bool add_kernel_flags(GPtrArray *words, const Job *job, const JobSettings *settings,
                             const char *compiler G_GNUC_UNUSED, GError **error)
{
    if (!add_nvcc_flags(words, job, settings, error))
        return false;
    add_code_flags(words, settings->arch);
    if (wrappers_set_build_type(job))
        text_list_extend(words, job->debug ? WORDS("-G", "-g") : WORDS("-DNDEBUG", "-Xcompiler=-O3"));
    if (wrappers_set_everything(job) && text_is_among("separable", settings->features))
        text_list_extend(words, WORDS("-rdc=true"));
    return true;
}

/* PyTorch writes sm_90a as 9.0a. Without a list it would look for a GPU. */
static void set_torch_archs(Job *job)
{
    Words archs = job->settings->arch;
    g_autoptr(GPtrArray) versions = text_list_new();
    strv_each (arch, archs) {
        char *suffix;
        long number = strtol(number_of(arch), &suffix, 10);
        text_list_add_printf(versions, "%ld.%ld%s%s", number / 10, number % 10, suffix,
                             arch == highest_arch(archs) ? "+PTX" : "");
    }
    g_autofree char *list = text_join(";", text_list_words(versions));
    job_set_variable(job, "TORCH_CUDA_ARCH_LIST", list);
}

static bool set_up(Job *job, GError **error G_GNUC_UNUSED)
{
    job_set_variable(job, "CUDACXX", job_variable(job, "NVCC"));
    Words archs = job->settings->arch;
    g_autoptr(GPtrArray) numbers = text_list_new();
    strv_each (arch, archs)
        text_list_add_printf(numbers, "%s%s", number_of(arch), arch == highest_arch(archs) ? "" : "-real");
    g_autofree char *list = text_join(";", text_list_words(numbers));
    /* Before 3.31, CMake refuses a family such as 100f. With OFF it names no GPU, and the wrapper does. */
    job_set_variable(job, "CUDAARCHS", strchr(list, 'f') ? "OFF" : list);
    set_torch_archs(job);
    if (text_is_among("separable", job->settings->features))
        g_string_append(job->cmake, "set(CMAKE_CUDA_SEPARABLE_COMPILATION ON)\n");
    return true;
}

/* nvcc objects to a second -std or -O, where other compilers take the last. */
static void add_unless_given(GPtrArray *words, const char *prefix, const char *flag)
{
    strv_each (word, words->pdata)
        if (g_str_has_prefix(word, prefix) || (*word == '-' && g_str_has_prefix(word + 1, prefix)))
            return;
    text_list_extend(words, WORDS(flag));
}

static bool add_step(Plan *plan, const Source *source, const char *input, Words archs, const char *mode,
                     const char *output, GError **error)
{
    g_autoptr(GPtrArray) command = nvcc_command(plan->job, source->settings, error);
    if (!command)
        return false;
    add_unless_given(command, "-std", "-std=c++17");
    if (!plan->job->debug)
        add_unless_given(command, "-O", "-O3");
    text_list_extend(command, plan->job->debug ? WORDS("-G", "-g") : WORDS("-DNDEBUG"));
    text_list_extend(
        command, WORDS("-Xcompiler=-fPIC", "--extended-lambda", "--expt-relaxed-constexpr", "-Xfatbin=-compress-all"));
    if (text_is_among("separable", plan->job->settings->features))
        text_list_extend(command, WORDS("-rdc=true"));
    if (g_str_equal(mode, "-c"))
        add_code_flags(command, archs);
    else
        text_list_add_printf(command, "-arch=%s", archs[0]);

    /* Temporary names and random numbers end up in the output. Kept files have fixed names, and in this folder they
     * stay behind when the compile runs as a unit. */
    g_autofree char *kept = g_strconcat(UNIT_TMP "/", path_name(output), NULL);
    g_autofree char *nvcc = system_real_path(plan->job->toolchain->site->system, command->pdata[0]);
    if (!nvcc || !text_is_among(nvcc, plan->job->toolchain->unseeded))
        text_list_add_printf(command, "--frandom-seed=%s", output);
    text_list_extend(command, WORDS("--keep", "--keep-dir", kept, mode, input, "-o", output));
    if (g_str_equal(mode, "-c"))
        plan_note_command(plan, source, command);
    g_autoptr(GString) line = g_string_new(NULL);
    plan_append_command(line, WORDS("mkdir", kept));
    g_ptr_array_insert(command, 0, g_strdup(LAYOUT_LAUNCHER));
    plan_append_command(line, text_list_words(command));
    plan_append_command(line, WORDS("rm", "-r", kept));
    plan_add_line(plan, source->path, WORDS(output), NULL, line->str);
    return true;
}

static bool compile_kernel(Plan *plan, const Source *source, GError **error)
{
    g_autofree char *input =
        flags_is_plain(source->absolute) ? g_strdup(source->absolute) : plan_write_includer(plan, source, "", error);
    Words archs = source->settings->arch;
    if (!input)
        return false;
    if (plan_wants_objects(plan)) {
        g_autofree char *object = g_strconcat(source->id, ".o", NULL);
        if (!add_step(plan, source, input, archs, "-c", object, error))
            return false;
        plan_add_object(plan, plan->objects, source, object, ".o");
    }
    strv_each (arch, archs) {
        strv_each (kind, WORDS("ptx", "cubin")) {
            g_autofree char *mode = g_strconcat("-", kind, NULL);
            g_autofree char *output = g_strdup_printf("%s.%s.%s", source->id, arch, kind);
            if (plan_wants(plan, kind) && !add_step(plan, source, input, WORDS(arch), mode, output, error))
                return false;
            plan_deliver(plan, kind, output, "%s.%s.%s", source->stem, arch, kind);
        }
    }
    return true;
}

static bool before_link(Plan *plan, GError **error)
{
    text_list_extend(plan->link, WORDS("-lcudadevrt", "-lcudart_static", "-lrt", "-lpthread", "-ldl"));
    if (!text_is_among("separable", plan->job->settings->features) || plan->objects->len == 0)
        return true;
    g_autoptr(GPtrArray) command = nvcc_command(plan->job, plan->job->settings, error);
    g_autofree char *objects = text_join("\n", text_list_words(plan->objects));
    if (!command || !job_write(plan->job, "device_link.list", objects, error))
        return false;
    add_code_flags(command, plan->job->settings->arch);
    text_list_extend(command, WORDS("-Xcompiler=-fPIC", "--keep", "--keep-dir=obj", "-dlink", "--options-file",
                                    LAYOUT_PLAN "/device_link.list", "-o", "device_link.o"));
    plan_add(plan, "device link", "device_link.o", text_list_words(plan->objects), command);
    text_list_extend(plan->objects, WORDS("device_link.o"));
    plan_deliver(plan, "objects", "device_link.o", "%s.device_link.o", plan->name);
    return true;
}

const Target target_cuda = {
    .name = "cuda",
    .drivers = (const Driver[]){{"nvcc", "nvcc.profile",
                                 WORDS("/usr/local/cuda*", "/opt/cuda*", "/usr/lib/nvidia-cuda-toolkit"),
                                 WORDS(script_gcc_family, probe, script_cuda_devices)},
                                {0}},
    .default_arch = WORDS("sm_75"),
    .devices = WORDS("/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia[0-9]*", "/dev/nvidia-caps"),
    .driver_files = WORDS("libcuda.so.1", "libnvidia-{ml,ptxjitcompiler,nvvm*,gpucomp}.so.*", "nvidia-smi"),
    .device_choice = "CUDA_VISIBLE_DEVICES",
    .add_kernel_flags = add_kernel_flags,
    .set_up = set_up,
    .compile_kernel = compile_kernel,
    .before_link = before_link,
};
