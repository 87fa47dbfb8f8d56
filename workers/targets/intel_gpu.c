#include "workers/recipes/plan.h"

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

static GPtrArray *ocloc_options(const Job *job, const Source *source, GError **error)
{
    g_autoptr(GPtrArray) folders = flags_include_folders(job);
    g_autoptr(GPtrArray) options = text_list_new();
    strv_each (folder, folders->pdata) {
        g_autofree char *plain = flags_plain_path(job, folder, error);
        if (!plain)
            return NULL;
        flags_add(options, WORDS("-I", plain));
    }
    flags_add(options, job_is_debug(job) ? WORDS("-g", "-cl-opt-disable") : WORDS("-DNDEBUG"));
    flags_add_given(options, source->settings, "opencl");
    return g_steal_pointer(&options);
}

/* Each run gets a folder of its own, because ocloc writes files beside the one that was asked for. */
static void add_step(Plan *plan, const Source *source, const char *input, const char *options, const char *device)
{
    g_autofree char *folder = g_strconcat(source->id, ".", device ? device : "spirv", NULL);
    g_autofree char *output = g_strconcat(folder, device ? "/kernel" : "/kernel.spv", NULL);
    g_autoptr(GPtrArray) command = text_list_new();
    flags_add(command, WORDS(toolchain_fact(plan->job->toolchain, "OCLOC"), "compile", "-file", input, "-options",
                             options, "-out_dir", folder, "-output", "kernel", "-output_no_suffix"));
    flags_add(command, device ? WORDS("-device", device) : WORDS("-spv_only"));
    g_autoptr(GString) line = g_string_new("{ said=$(");
    strv_each (word, command->pdata)
        text_append_word(line, word);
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
    if (plan_wants(plan, "embed"))
        return fail(error, FARM_ERROR_INVALID, "produce: this worker cannot make 'embed'");

    /* ocloc names its main file by a number, finds no header beside it, and has no quoting for defines.
     * A file that includes the source has none of these troubles. */
    g_autoptr(GPtrArray) defines = flags_defines(plan->job);
    g_autoptr(GString) preamble = g_string_new(NULL);
    strv_each (define, defines->pdata)
        flags_append_define(preamble, define);
    g_autofree char *input = plan_write_includer(plan, source, preamble->str, error);
    g_autoptr(GPtrArray) words = input ? ocloc_options(plan->job, source, error) : NULL;
    if (!words)
        return false;
    g_autofree char *options = text_join(" ", text_list_words(words));
    if (plan_wants(plan, "spirv"))
        add_step(plan, source, input, options, NULL);
    if (plan_wants(plan, "binary"))
        json_each (device, json_object_get(source->settings, "arch"))
            add_step(plan, source, input, options, json_string_value(device));
    return true;
}

const Target target_intel_gpu = {
    .name = "intel-gpu",
    .drivers = (const Driver[]){{"ocloc", "ocloc", WORDS("/usr/local"), ocloc_probe}, {0}},
    .default_arch = WORDS("dg2", "pvc"),
    .default_product = "binary",
    .devices = WORDS("/dev/dri"),
    .can_run = "[ -w /dev/dri/renderD128 ]",
    .compile_kernel = compile_kernel,
};
