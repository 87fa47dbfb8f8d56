/* A build can go round the job's compilers, with one of its own or with files that came ready made. */
#include "common/base/path.h"
#include "common/project/wrapper.h"
#include "workers/stages/stages.h"

#include <string.h>
#include <unistd.h>

/* Any job may return code for these, beside its CPU's. */
#define ACCELERATORS WORDS("cuda", "amdgpu", "intel-gpu", "spir-v")
#define EXCUSE "; if it is meant to be so, name it under 'host_tools' in the manifest"

static bool is_excused(const Job *job, const char *path)
{
    strv_each (pattern, job->settings->host_tools)
        if (path_matches(pattern, path))
            return true;
    return false;
}

static bool check_machines(const Job *job, const char *path, const json_t *holds, GError **error)
{
    const char *triple = job->toolchain->triple ? job->toolchain->triple : "";
    g_autofree char *wanted = g_strdelimit(g_strndup(triple, strcspn(triple, "-")), "_", '-');
    /* Nobody has published what XTDK's device objects call their machine. */
    bool knows_all = !g_str_equal(job->target->name, "xpu");
    json_each (item, json_object_get(holds, "machines")) {
        const char *machine = json_string_value(item);
        bool fits = g_str_equal(machine, wanted) || (g_str_equal(wanted, "x86-64") && g_str_equal(machine, "i386")) ||
                    (g_str_has_prefix(wanted, "powerpc64") && g_str_equal(machine, "ppc64"));
        if (fits || text_is_among(machine, ACCELERATORS) ||
            (!knows_all && !text_is_among(machine, WORDS("x86-64", "s390x", "aarch64", "ppc64"))))
            continue;
        return fail(
            error, FARM_ERROR_INVALID,
            "'%s' holds code for %s, and this job is for %s. Where the project names a compiler of its own, make "
            "it use $CC, $CXX and $FC, for make with \"options\": [\"CC=$CC\", \"CXX=$CXX\"]" EXCUSE,
            path, machine, wanted);
    }
    return true;
}

/* What sm_90a, compute_90 and gfx90a:xnack+ have in common with the same GPU's other names; NULL for other kinds. */
static char *gpu_of(const char *arch)
{
    if (g_str_has_prefix(arch, "gfx"))
        return g_strndup(arch, strcspn(arch, ":"));
    bool is_cuda = g_str_has_prefix(arch, "sm_") || g_str_has_prefix(arch, "compute_");
    return is_cuda ? g_strdup_printf("sm_%lu", strtoul(strchr(arch, '_') + 1, NULL, 10)) : NULL;
}

static void add_gpus(GPtrArray *gpus, Words archs)
{
    strv_each (arch, archs) {
        g_autofree char *gpu = gpu_of(arch);
        if (gpu)
            text_list_add_once(gpus, gpu);
    }
}

/* None, where the project has chosen its own. */
static GPtrArray *requested_gpus(const Job *job)
{
    GPtrArray *gpus = text_list_new();
    if (faccessat(job->workspace, "home/" WRAPPER_OWN_GPUS, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return gpus;
    add_gpus(gpus, job->settings->arch);
    list_each (const JobSettings, own, job->settings->files)
        add_gpus(gpus, own->arch);
    return gpus;
}

/* One artifact with the right code is enough, since a vendor's static library brings code for GPUs of its own choice.
 */
static bool check_gpus(const Job *job, const json_t *artifacts, GError **error)
{
    g_autoptr(GPtrArray) requested = requested_gpus(job), archs = NULL;
    g_autofree char *first = NULL;
    json_each (artifact, requested->len > 0 ? artifacts : NULL) {
        const json_t *holds = json_object_get(artifact, "holds");
        g_autoptr(GPtrArray) own = json_to_words(json_object_get(holds, "gpu_archs")), gpus = text_list_new();
        g_autofree char *path = json_to_bytes(json_object_get(artifact, "path"));
        add_gpus(gpus, text_list_words(own));
        strv_each (gpu, gpus->pdata)
            if (text_is_among(gpu, text_list_words(requested)))
                return true;
        if (!first && gpus->len > 0 && !is_excused(job, path)) {
            first = g_steal_pointer(&path);
            archs = g_steal_pointer(&own);
        }
    }
    if (!first)
        return true;
    g_autofree char *has = text_join(" ", text_list_words(archs)), *wanted = text_join(" ", text_list_words(requested));
    return fail(error, FARM_ERROR_INVALID, "'%s' holds GPU code for %s, and no artifact has any for %s" EXCUSE, first,
                has, wanted);
}

bool verify_artifacts(const Job *job, const json_t *artifacts, GError **error)
{
    json_each (artifact, artifacts) {
        const json_t *holds = json_object_get(artifact, "holds");
        g_autofree char *path = holds ? json_to_bytes(json_object_get(artifact, "path")) : NULL;
        if (path && !is_excused(job, path) && !check_machines(job, path, holds, error))
            return false;
    }
    return check_gpus(job, artifacts, error);
}
