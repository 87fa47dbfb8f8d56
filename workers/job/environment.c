#include "workers/job/environment.h"

#include "common/base/path.h"
#include "workers/job/wrappers.h"

#include <string.h>

#define MAX_PARALLEL 64

typedef struct {
    const char *name;
    const char *value;
} Named;

static const Named fixed_variables[] = {
    {"SRC", LAYOUT_SRC},       {"BUILD", LAYOUT_BUILD},
    {"PREFIX", LAYOUT_PREFIX}, {"HOME", LAYOUT_ROOT "/home"},
    {"USER", SANDBOX_USER},    {"LOGNAME", SANDBOX_USER},
    {"TMPDIR", "/tmp"},        {"TZ", "UTC"},
    {"LC_ALL", "C.UTF-8"},     {"SOURCE_DATE_EPOCH", G_STRINGIFY(JOB_EPOCH)},
    {"PYTHONHASHSEED", "0"},   {"PYTHONDONTWRITEBYTECODE", "1"},
    {"ACCELFARM_RUN", ""},
};

static const Named etc_files[] = {
    {"passwd", SANDBOX_USER ":x:1000:1000::" LAYOUT_ROOT "/home:/bin/bash\n"},
    {"group", SANDBOX_USER ":x:1000:\n"},
    {"hosts", "127.0.0.1 localhost " SANDBOX_HOST "\n"},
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
    g_autofree char *search = toolchain_path(toolchain);
    g_autofree char *path = g_strconcat(LAYOUT_PLAN "/bin:", search, NULL);
    g_autoptr(GPtrArray) archs = job_words(job, "arch");
    g_autofree char *arch = text_join(" ", text_list_words(archs));
    /* One more than the farm has slots, so that none idles while a unit is on its way. */
    g_autofree char *parallel =
        g_strdup_printf("%d", (int)CLAMP(job->task->lease->grant->farm_slots, 1, MAX_PARALLEL) + 1);
    job_set_variable(job, "PATH", path);
    job_set_variable(job, "ACCELFARM_TARGET", job->target->name);
    job_set_variable(job, "ACCELFARM_ARCH", arch);
    job_set_variable(job, "ACCELFARM_JOBS", parallel);
    job_set_variable(job, "ACCELFARM_MEMORY", json_text_or(job->settings, "memory", ""));
    job_set_variable(job, "ACCELFARM_TOOLCHAIN_DIR", toolchain->site->folder);
    if (toolchain->cross) {
        g_autofree char *packages =
            g_strdup_printf("%s/usr/lib/%s/pkgconfig", job_variable(job, "ACCELFARM_SYSROOT"), toolchain->triple);
        job_set_variable(job, "PKG_CONFIG_LIBDIR", packages);
    }
    set_search_path(job, "CMAKE_PREFIX_PATH", WORDS(""));
    set_search_path(job, "PKG_CONFIG_PATH", WORDS("lib/pkgconfig", "lib64/pkgconfig", "share/pkgconfig"));
}

/* All of the manifest's values expand from the farm's, so their order does not matter. */
static void set_from_manifest(Job *job)
{
    const json_t *given = json_object_get(job->settings, "env");
    g_autoptr(json_t) expanded = json_object();
    json_each_member (name, given) {
        g_autofree char *value = job_expand(job, json_text(given, name));
        json_object_set_new(expanded, name, json_string(value));
    }
    json_object_update(job->variables, expanded);
}

bool environment_set_up(Job *job, GError **error)
{
    if (!json_array_size(json_object_get(job->settings, "arch")) && !manifest_has_feature(job->settings, "sycl"))
        json_object_set_new(job->settings, "arch", json_from_words(job->target->default_arch));
    for (size_t i = 0; i < G_N_ELEMENTS(fixed_variables); i++)
        job_set_variable(job, fixed_variables[i].name, fixed_variables[i].value);
    for (size_t i = 0; i < G_N_ELEMENTS(etc_files); i++) {
        g_autofree char *name = path_join("etc", etc_files[i].name);
        if (!job_write(job, name, etc_files[i].value, error))
            return false;
    }
    set_from_toolchain(job);
    if (!wrappers_write_host(job, error) || (job->target->set_up && !job->target->set_up(job, error)))
        return false;
    set_from_manifest(job);
    return true;
}

void environment_apply(const Job *job, Sandbox *sandbox)
{
    json_each_member (name, job->variables)
        sandbox_set_variable(sandbox, name, json_text(job->variables, name));
    for (size_t i = 0; i < G_N_ELEMENTS(etc_files); i++) {
        g_autofree char *inside = path_join("/etc", etc_files[i].name);
        g_autofree char *outside = g_strconcat(job->task->workspace, "/plan", inside, NULL);
        sandbox_bind(sandbox, outside, inside, false);
    }
}
