/* A job's variables, and the few files of /etc that tell it who and where it is. */
#include "common/base/bundle.h"
#include "common/base/path.h"
#include "common/project/wrapper.h"
#include "workers/job/flags.h"
#include "workers/job/parallelism.h"
#include "workers/job/wrappers.h"
#include "workers/stages/stages.h"

extern const char script_linker[];

static const char *const fixed_variables[][2] = {
    {"SRC", LAYOUT_SRC},       {"BUILD", LAYOUT_BUILD},
    {"PREFIX", LAYOUT_PREFIX}, {"HOME", LAYOUT_ROOT "/home"},
    {"USER", SANDBOX_USER},    {"LOGNAME", SANDBOX_USER},
    {"TMPDIR", "/tmp"},        {"TZ", "UTC"},
    {"LC_ALL", "C.UTF-8"},     {"SOURCE_DATE_EPOCH", G_STRINGIFY(JOB_EPOCH)},
    {"PYTHONHASHSEED", "0"},   {"PYTHONDONTWRITEBYTECODE", "1"},
    {"ACCELFARM_RUN", ""},     {"CCACHE_DISABLE", "1"},
};

static const char *const etc_files[][2] = {
    {"etc/passwd", SANDBOX_USER ":x:1000:1000::" LAYOUT_ROOT "/home:/bin/bash\n"},
    {"etc/group", SANDBOX_USER ":x:1000:\n"},
    {"etc/hosts", "127.0.0.1 localhost " SANDBOX_HOST "\n"},
};

static void set_search_path(Job *job, const char *name, Words subfolders)
{
    g_autoptr(GPtrArray) folders = text_list_new();
    strv_each (prefix, job->toolchain->site->prefixes->pdata)
        strv_each (subfolder, subfolders)
            g_ptr_array_add(folders, path_join(prefix, subfolder));
    if (*job_variable(job, name))
        text_list_add_once(folders, job_variable(job, name));
    g_autofree char *path = text_join(":", text_list_words(folders));
    if (*path)
        job_set_variable(job, name, path);
}

static void set_from_toolchain(Job *job)
{
    const Toolchain *toolchain = job->toolchain;
    g_autoptr(GPtrArray) names = text_sorted_keys(toolchain->variables);
    strv_each (name, names->pdata)
        job_set_variable(job, name, toolchain_variable(toolchain, name));
    g_autofree char *search = toolchain_path(toolchain), *home = bundle_own_home();
    g_autofree char *path =
        g_strconcat(LAYOUT_PLAN "/bin:", search, toolchain->site->system || home ? ":" LAYOUT_LENT "/bin" : NULL, NULL);
    g_autofree char *arch = text_join(" ", job->settings->arch);
    job_set_variable(job, "PATH", path);
    job_set_variable(job, "ACCELFARM_TARGET", job->target->name);
    job_set_variable(job, "ACCELFARM_ARCH", arch);
    job_set_variable(job, "ACCELFARM_MEMORY", job->settings->memory ? job->settings->memory : "");
    job_set_variable(job, "ACCELFARM_TOOLCHAIN_DIR", toolchain->site->folder);
    set_search_path(job, "CMAKE_PREFIX_PATH", WORDS(""));
    set_search_path(job, "PKG_CONFIG_PATH", WORDS("lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"));
}

/* All of the manifest's values expand from the farm's, so their order does not matter. */
static void set_from_manifest(Job *job)
{
    g_autoptr(GPtrArray) names = text_sorted_keys(job->settings->env), values = text_list_new();
    list_each (const char, name, names)
        g_ptr_array_add(values, job_expand(job, g_hash_table_lookup(job->settings->env, name)));
    list_each (const char, name, names)
        job_set_variable(job, name, values->pdata[name_index]);
}

/* Configure scripts ask the machine what it is, whatever --host says. */
static bool pose_as(Job *job, const char *machine, GError **error)
{
    g_autofree char *packages =
        g_strdup_printf("%s/usr/lib/%s/pkgconfig", job_variable(job, "ACCELFARM_SYSROOT"), job->toolchain->triple);
    job_set_variable(job, "PKG_CONFIG_LIBDIR", packages);
    g_autofree char *uname =
        g_strdup_printf("#!/bin/sh\n/bin/uname \"$@\" | sed \"s/$(/bin/uname -m)/%s/g\"\n", machine);
    g_autofree char *arch = g_strdup_printf("#!/bin/sh\necho %s\n", machine);
    return job_write(job, "bin/uname", uname, error) && job_write(job, "bin/arch", arch, error);
}

/* The usual names stay those of the compilers for this machine. */
static bool set_up_cross(Job *job, GError **error)
{
    /* Any configure script reads these as its --host and --build, however deep in the build it runs. */
    job_set_variable(job, "host_alias", job->toolchain->triple);
    job_set_variable(job, "build_alias", job->toolchain->build_triple);
    job_set_variable(job, "LD", LAYOUT_PLAN "/linker");
    return job_write(job, "linker", script_linker, error) && pose_as(job, job->toolchain->cross, error);
}

static bool add_bare_compiler(Job *job, const char *variable, const char *name, GError **error)
{
    g_autofree char *file = g_strconcat("for-build/", name, NULL);
    g_autofree char *path = path_join(LAYOUT_PLAN, file);
    g_autofree char *text = g_strdup_printf("#!/bin/sh\n" WRAPPER_BARE "=1 exec /usr/bin/%s \"$@\"\n", name);
    job_set_variable(job, variable, path);
    return job_write(job, file, text, error);
}

/* The job's flags may be for a newer CPU than the worker's, so programs that the build runs need other compilers. */
static bool set_up_native(Job *job, GError **error)
{
    return job_link(job, "bin/cc", job_variable(job, "CC"), error) &&
           job_link(job, "bin/c++", job_variable(job, "CXX"), error) &&
           add_bare_compiler(job, "CC_FOR_BUILD", "cc", error) && add_bare_compiler(job, "CXX_FOR_BUILD", "c++", error);
}

/* Without $FC, a cross build would take the worker's own Fortran compiler. */
static bool set_up_fortran(Job *job, GError **error)
{
    bool lacks = job->toolchain->cross && !*job_variable(job, "FC");
    g_autofree char *complaint = flags_lacks_fortran(job);
    g_autofree char *text = g_strdup_printf("#!/bin/sh\necho \"accelfarm: %s\" >&2\nexit 1\n", complaint);
    if (lacks)
        job_set_variable(job, "FC", LAYOUT_PLAN "/no-fortran");
    if (*job_variable(job, "FC"))
        job_set_variable(job, "F77", job_variable(job, "FC"));
    return !lacks || job_write(job, "no-fortran", text, error);
}

static bool set_build_folder(Job *job, GError **error)
{
    const char *given = job->settings->build_dir;
    g_autofree char *expanded = given ? job_expand(job, given) : NULL;
    g_autofree char *folder = given ? g_canonicalize_filename(expanded, job->project) : NULL;
    if (given && !path_below(folder, LAYOUT_SRC))
        return fail(error, FARM_ERROR_INVALID, "build_dir: '%s' is not below the source", given);
    if (given)
        job_set_variable(job, "BUILD", folder);
    return true;
}

/* An environment's flags would pass for the project's own, and so make a debug build a release. */
static void set_from_system(Job *job, const System *system)
{
    g_autoptr(GRegex) release = g_regex_new(
        "(?<!\\S)(-O\\w*|-DNDEBUG|-D_FORTIFY_SOURCE=\\d|-DCMAKE_BUILD_TYPE=\\w+|(-D|--)buildtype[= ]\\w+)(?!\\S)",
        G_REGEX_RAW, 0, NULL);
    strv_each (setting, text_list_words(system->variables)) {
        g_auto(GStrv) pair = g_strsplit(setting, "=", 2);
        const char *value = pair[1] ? pair[1] : "";
        bool has_flags = g_str_has_suffix(pair[0], "FLAGS") || g_str_has_suffix(pair[0], "_ARGS");
        g_autofree char *plain =
            job->debug && has_flags ? g_regex_replace_literal(release, value, -1, 0, "", 0, NULL) : NULL;
        job_set_variable(job, pair[0], plain ? plain : value);
    }
}

bool environment_set_up(Job *job, GError **error)
{
    if (job->toolchain->site->system)
        set_from_system(job, job->toolchain->site->system);
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_variables); i++)
        job_set_variable(job, fixed_variables[i][0], fixed_variables[i][1]);
    for (size_t i = 0; i < G_N_ELEMENTS(etc_files); i++)
        if (!job_write(job, etc_files[i][0], etc_files[i][1], error))
            return false;
    set_from_toolchain(job);
    flags_set_up(job);
    if (!set_build_folder(job, error) || !(job->toolchain->cross ? set_up_cross : set_up_native)(job, error) ||
        !set_up_fortran(job, error) || !parallelism_set_up(job, error) || !wrappers_write(job, error) ||
        (job->target->set_up && !job->target->set_up(job, error)))
        return false;
    set_from_manifest(job);
    return true;
}

void environment_apply(const Job *job, Sandbox *sandbox)
{
    g_autoptr(GPtrArray) names = text_sorted_keys(job->variables);
    strv_each (name, names->pdata)
        sandbox_set_variable(sandbox, name, job_variable(job, name));
    for (size_t i = 0; i < G_N_ELEMENTS(etc_files); i++) {
        g_autofree char *inside = g_strconcat("/", etc_files[i][0], NULL);
        g_autofree char *outside = g_strconcat(job->task->workspace, "/plan", inside, NULL);
        sandbox_bind(sandbox, outside, inside, false);
    }
    wrappers_mount(job, sandbox);
}
