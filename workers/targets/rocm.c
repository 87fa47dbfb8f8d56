/* AMD GPUs. hipcc compiles the kernels, and the clang that it runs is the host compiler, because the targets of
 * find_package(hip) give clang's flags to the C++ compiler. */
#include "workers/job/wrappers.h"
#include "workers/targets/targets.h"

#include <string.h>

/* hipcc's verbose output tells which clang it runs, and what that needs to be told. Given no architecture, it would
 * look for a GPU. An architecture works if the device libraries have a file for it. */
static const char probe[] =
    "hipcc=$DIR/bin/hipcc\n"
    "HIPCC_VERBOSE=1 \"$hipcc\" --offload-arch=gfx900 --version -c -x hip /dev/null >said\n"
    "clang=$(sed -n 's/^hipcc-cmd: \"*\\([^ \"]*\\).*/\\1/p' said)\n"
    "host_tools \"${clang%/*}/$(echo \"${clang##*/}\" | tr -d +)\" \"$clang\" ''\n"
    "flags=$(tr -d '\"' <said | grep -oE -- '--(hip-version|rocm-path|hip-device-lib-path)=[^ ]*' | sort -u)\n"
    "fact vendor-flag $flags\n"
    "fact flag -D__HIP_PLATFORM_AMD__\n"
    "compilers kernel \"$hipcc\" \"$cxx\"\n"
    "fact HIPCXX \"$cxx\"\n"
    "\"$cxx\" $flags --offload-arch=gfx900 -### -c -x hip /dev/null 2>steps\n"
    "bitcode=$(grep -o '[^\"]*/oclc_isa_version_' steps) || { cat steps >&2; exit 1; }\n"
    "ls \"${bitcode%/*}\" | sed -n 's/^oclc_isa_version_\\(.*\\)\\.bc$/arch gfx\\1/p' | sort -V\n"
    "fact version \"$(sed -n 's/^HIP version: \\([0-9.]*\\).*/\\1/p' said)\"\n"
    "fact HIPCC \"$hipcc\"\n"
    "for name in HIP_PATH ROCM_PATH; do fact $name \"$DIR\"; done\n"
    "for name in hipcc hipconfig; do tool $name \"$DIR/bin/$name\"; done\n"
    "for name in hipcc hipcc.pl hipcc.bin hipvars.pm; do parts \"$DIR/bin/$name\"; done\n"
    "parts $(sed -n 's/^ \"\\([^\"]*\\)\".*/\\1/p' steps | sort -u)\n"
    "fact ACCELFARM_HIP_HEADERS \"$(\"$cxx\" -print-resource-dir)/include\"\n"
    "fact ACCELFARM_HIP_BUILTINS \"$(\"$cxx\" --rtlib=compiler-rt -print-libgcc-file-name)\"\n"
    "for config in \"$DIR\"/lib/cmake/hip-lang \"$DIR\"/lib/*/cmake/hip-lang; do\n"
    "    [ ! -d \"$config\" ] || fact ACCELFARM_HIP_LANG \"$config\"\n"
    "done\n"
    "if [ \"$DIR\" != /usr ]; then\n"
    "    fact flag \"-idirafter$DIR/include\"\n"
    "    fact link-flag \"-L$DIR/lib\"\n"
    "    fact runtime \"$DIR/lib\"\n"
    "    fact CMAKE_PREFIX_PATH \"$DIR\"\n"
    "fi\n"
    "if [ -w /dev/kfd ]; then rocminfo | sed -n 's/^ *Name: *\\(gfx[0-9a-f]*\\) *$/runs \\1/p'; fi\n";

/* CMake 3.25 wants hip-lang below ROOT/lib/cmake, where Debian does not have it. That package and hip look for clang's
 * own files beside the compiler, where Debian does not have them. */
static const char cmake_lines[] = "set(CMAKE_HIP_COMPILER_ROCM_ROOT \"" LAYOUT_PLAN "/rocm\")\n"
                                  "set(HIP_CLANG_INCLUDE_PATH \"$ENV{ACCELFARM_HIP_HEADERS}\" CACHE PATH \"\")\n"
                                  "set(CLANGRT_BUILTINS \"$ENV{ACCELFARM_HIP_BUILTINS}\" CACHE FILEPATH \"\")\n"
                                  "set(HIP_HIPCC_EXECUTABLE \"$ENV{HIPCC}\" CACHE FILEPATH \"\")\n"
                                  "string(REPLACE \" \" \";\" accelfarm_archs \"$ENV{ACCELFARM_ARCH}\")\n"
                                  "set(CMAKE_HIP_ARCHITECTURES \"${accelfarm_archs}\" CACHE STRING \"\")\n"
                                  "set(AMDGPU_TARGETS \"${accelfarm_archs}\" CACHE STRING \"\")\n"
                                  "set(GPU_TARGETS \"${AMDGPU_TARGETS}\" CACHE STRING \"\")\n";

/* CMake loads this before it knows the system's folders. It would not find the packages beside hip-lang, and would put
 * /usr/include before the C++ library's headers. */
static const char hip_lang_config[] = "list(APPEND CMAKE_PREFIX_PATH \"$ENV{ACCELFARM_HIP_LANG}/..\")\n"
                                      "list(APPEND CMAKE_HIP_IMPLICIT_INCLUDE_DIRECTORIES /usr/include)\n"
                                      "include(\"$ENV{ACCELFARM_HIP_LANG}/hip-lang-config.cmake\")\n";

static void add_hip_flags(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler,
                          bool with_build_type)
{
    if (with_build_type)
        traits_ask(job->traits, words, job->debug ? ASK_DEBUG : ASK_RELEASE, NULL);
    strv_each (arch, settings->arch)
        text_list_add_printf(words, "--offload-arch=%s", arch);
    flags_add_host(words, job, settings, compiler);
    flags_add_project(words, job, settings, "hip");
}

static bool add_kernel_flags(GPtrArray *words, const Job *job, const JobSettings *settings, const char *compiler,
                             GError **error G_GNUC_UNUSED)
{
    add_hip_flags(words, job, settings, compiler, wrappers_set_build_type(job));
    return true;
}

static bool set_up(Job *job, GError **error)
{
    /* Where a call of hipcc only asks something, it would look for a GPU. */
    g_autofree char *archs = text_join(",", job->settings->arch);
    job_set_variable(job, "HCC_AMDGPU_TARGET", archs);
    job_set_variable(job, "PYTORCH_ROCM_ARCH", g_strdelimit(archs, ",", ';'));
    g_string_append(job->cmake, cmake_lines);
    return job_write(job, "rocm/lib/cmake/hip-lang/hip-lang-config.cmake", hip_lang_config, error);
}

static bool compile_kernel(Plan *plan, const Source *source, GError **error)
{
    /* hipcc hands its arguments to a shell, and its quoting loses line breaks. */
    if (strchr(source->absolute, '\n'))
        return fail(error, FARM_ERROR_INVALID, "hipcc cannot take the line break in '%s'; rename it", source->path);
    const char *hipcc = toolchain_variable(plan->job->toolchain, "HIPCC");
    g_autoptr(GPtrArray) command = text_list_of(WORDS(hipcc, "-std=c++17", "-fPIC", "-fdiagnostics-color=always"));
    add_hip_flags(command, plan->job, source->settings, hipcc, true);
    plan_compile(plan, source, command);
    return true;
}

static bool before_link(Plan *plan, GError **error G_GNUC_UNUSED)
{
    text_list_extend(plan->link,
                     WORDS("-lamdhip64", toolchain_variable(plan->job->toolchain, "ACCELFARM_HIP_BUILTINS")));
    return true;
}

const Target target_rocm = {
    .name = "rocm",
    .drivers = (const Driver[]){{"hipcc", "hipcc", WORDS("/opt/rocm*"), WORDS(script_gcc_family, probe)}, {0}},
    .default_arch = WORDS("gfx90a"),
    .devices = WORDS("/dev/kfd", "/dev/dri", "/sys/devices/virtual/kfd"),
    .device_choice = "ROCR_VISIBLE_DEVICES",
    .add_kernel_flags = add_kernel_flags,
    .set_up = set_up,
    .compile_kernel = compile_kernel,
    .before_link = before_link,
};
