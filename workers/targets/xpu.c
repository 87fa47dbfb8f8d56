/* Kunlunxin's XTDK, driven as PaddlePaddle's build drives it. */
#include "common/base/path.h"
#include "workers/targets/targets.h"

/* XTDK's sysroot is for XTDK alone. Its tools are not run here: nobody has documented a harmless way to. */
static const char probe[] =
    "fact HOST_SYSROOT \"${SYSROOT:-/}\"\n"
    "SYSROOT=\n"
    "system_host\n"
    "for name in clang++ xpu2-elfconv; do\n"
    "    [ -x \"$DIR/bin/$name\" ] || { echo \"$DIR/bin/$name is not a program\" >&2; exit 1; }\n"
    "    tool $name \"$DIR/bin/$name\"\n"
    "    parts \"$DIR/bin/$name\"\n"
    "done\n"
    "compilers kernel \"$DIR/bin/clang++\"\n"
    "fact XPU_TOOLCHAIN \"$DIR\"\n"
    "fact arch xpu2 xpu3\n";

static const char runs[] = "if writable /dev/xpu[0-9]*; then fact runs any; fi\n";

static bool set_up(Job *job, GError **error G_GNUC_UNUSED)
{
    g_string_append(job->cmake, "set(XPU_TOOLCHAIN \"$ENV{XPU_TOOLCHAIN}\" CACHE PATH \"\")\n"
                                "set(HOST_SYSROOT \"$ENV{HOST_SYSROOT}\" CACHE PATH \"\")\n");
    return true;
}

static bool add_kernel_flags(GPtrArray *words, const Job *job, const JobSettings *settings,
                             const char *compiler G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    flags_add_project(words, job, settings, "xpu");
    return true;
}

/* The copy starts with a #line, so that messages name the original. */
static void append_copy(GString *line, const Source *source, const char *copy)
{
    g_autofree char *escaped = g_strescape(source->absolute, NULL);
    g_autofree char *directive = g_strdup_printf("#line 1 \"%s\"", escaped);
    g_string_append(line, "{ printf '%s\\n'");
    text_append_word(line, directive);
    plan_append_command(line, WORDS("sed", "1s/^\\xef\\xbb\\xbf//", source->absolute));
    g_string_append_printf(line, "; } >%s", copy);
}

static void add_preprocessor_flags(GPtrArray *words, const Job *job, const Source *source)
{
    g_autofree char *beside = g_path_get_dirname(source->absolute);
    if (!text_is_among("old-cxx-abi", job->settings->features))
        text_list_extend(words, WORDS("-D_GLIBCXX_USE_CXX11_ABI=1"));
    text_list_extend(words, WORDS(job->debug ? "-g" : "-DNDEBUG"));
    text_list_extend(words, WORDS("-iquote", beside));
    flags_add_project(words, job, source->settings, "xpu");
}

static void append_xpu2(GString *line, const Job *job, const Source *source, const char *clang, const char *copy)
{
    const char *name = path_name(source->id);
    g_autofree char *sysroot = g_strconcat("--sysroot=", toolchain_variable(job->toolchain, "HOST_SYSROOT"), NULL);
    g_autofree char *converter = path_join(job->toolchain->site->folder, "bin/xpu2-elfconv");
    g_autofree char *sections = g_strconcat(name, ".bin.o.sec", NULL);
    g_autofree char *device = g_strconcat(name, ".bin.o", NULL);
    g_autofree char *host = g_strconcat(name, ".host.o", NULL);
    g_autoptr(GPtrArray) start = text_list_of(WORDS(LAYOUT_LAUNCHER, clang, sysroot, "-std=c++14", "-O3",
                                                    "-fno-builtin", "-mcpu=xpu2", "-fPIC", "-fforce-enable-int128"));
    add_preprocessor_flags(start, job, source);
    plan_append_command(line, text_list_words(start));
    text_append_words(line, WORDS("-o", sections, copy, "--xpu-device-only", "-c"));
    plan_append_command(line, WORDS(converter, sections, device, clang, sysroot));
    plan_append_command(line, text_list_words(start));
    text_append_words(line, WORDS("-o", host, copy, "--xpu-host-only", "-c"));
}

static void append_xpu3(GString *line, const Job *job, const Source *source, const char *clang, const char *copy)
{
    g_autoptr(GPtrArray) command =
        text_list_of(WORDS(LAYOUT_LAUNCHER, clang, "--xpu-arch=xpu3", "--target=x86_64-baidu-linux-gnu", "-D__XPU3__",
                           "--basename", path_name(source->id), "-fno-builtin", "-fPIC", "-O2"));
    add_preprocessor_flags(command, job, source);
    text_list_extend(command, WORDS("-c", copy));
    plan_append_command(line, text_list_words(command));
}

static bool compile_kernel(Plan *plan, const Source *source, GError **error G_GNUC_UNUSED)
{
    bool xpu3 = g_str_equal(*source->settings->arch, "xpu3");
    g_autofree char *clang = path_join(plan->job->toolchain->site->folder, "bin/clang++");
    g_autofree char *copy = g_strconcat(path_name(source->id), ".xpu", NULL);
    g_autoptr(GString) line = g_string_new("(cd obj && ");
    append_copy(line, source, copy);
    (xpu3 ? append_xpu3 : append_xpu2)(line, plan->job, source, clang, copy);
    g_string_append_c(line, ')');

    g_autoptr(GPtrArray) outputs = text_list_new();
    strv_each (suffix, xpu3 ? WORDS(".device.bin.o", ".o") : WORDS(".bin.o", ".host.o")) {
        text_list_add_printf(outputs, "%s%s", source->id, suffix);
        plan_add_object(plan, plan->kernel_objects, source, outputs->pdata[outputs->len - 1], suffix);
    }
    plan_add_line(plan, source->path, text_list_words(outputs), NULL, line->str);
    return true;
}

static bool before_link(Plan *plan, GError **error G_GNUC_UNUSED)
{
    text_list_extend(plan->link, WORDS("-Wl,--allow-multiple-definition"));
    return true;
}

const Target target_xpu = {
    .name = "xpu",
    .drivers = (const Driver[]){{"xtdk", "xpu2-elfconv", WORDS("/opt/xtdk*", "/usr/local/xtdk*"),
                                 WORDS(script_gcc_family, probe, runs)},
                                {0}},
    .default_arch = WORDS("xpu2"),
    .devices = WORDS("/dev/xpuctrl", "/dev/xpu[0-9]*"),
    .device_choice = "XPU_VISIBLE_DEVICES",
    .kernels_never_link = true,
    .add_kernel_flags = add_kernel_flags,
    .set_up = set_up,
    .compile_kernel = compile_kernel,
    .before_link = before_link,
};
