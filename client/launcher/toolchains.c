#include "client/launcher/toolchains.h"

#include "client/launcher/remote.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/toolchain.h"

#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define FRESH_SECONDS 2

static json_t *read_remembered(const char *path, bool *fresh)
{
    struct stat status;
    g_autoptr(GBytes) text = stat(path, &status) == 0 ? fs_read_file(AT_FDCWD, path, 64 * MIB, NULL) : NULL;
    *fresh = text && ABS(g_get_real_time() / G_USEC_PER_SEC - status.st_mtime) <= FRESH_SECONDS;
    return text ? json_parse_bytes(text, path, NULL) : NULL;
}

static json_t *load_list(const Launch *launch, GError **error)
{
    if (launch->invocation->mode == MODE_IN_JOB)
        return api_json(launch->api, "GET", "/v1/toolchains", NULL, error);
    g_autofree char *path = remote_file(launch, "toolchains");
    bool fresh;
    g_autoptr(json_t) remembered = read_remembered(path, &fresh);
    if (remembered && (fresh || launch->away || remote_is_slow_to_fail(launch)))
        return g_steal_pointer(&remembered);
    if (!remembered)
        remote_be_patient(launch);

    g_autoptr(GError) cause = NULL;
    g_autoptr(GBytes) text = remote_call(launch, &(ApiCall){"GET", "/v1/toolchains", .impatient = true}, &cause);
    if (text)
        temp_file_replace(path, g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    else if (remembered && error_is(cause, FARM_ERROR_UNREACHABLE))
        return g_steal_pointer(&remembered);
    else
        fail_with(error, &cause);
    return text ? json_parse_bytes(text, "the farm's list of toolchains", error) : NULL;
}

static const json_t *contents(const json_t *toolchain, const char *key)
{
    return json_object_get(json_object_get(toolchain, "contents"), key);
}

const char *toolchains_program(const Launch *launch)
{
    return json_text(contents(launch->toolchain, "tools"), launch->invocation->tool);
}

/* Under any of its names, such as gcc-12. */
static bool has_local_program(const Launch *launch, const json_t *toolchain)
{
    const json_t *tools = contents(toolchain, "tools");
    if (launch->invocation->local)
        json_each_member (name, tools)
            if (invocation_same_program(launch->invocation->local, json_text_or(tools, name, "")))
                return true;
    return false;
}

/* A choice of one toolchain, such as nvcc@13, says nothing about the tools that it lacks. */
static bool is_ruled_out(const Launch *launch, const json_t *toolchain)
{
    const char *wanted = g_getenv("ACCELFARM_TOOLCHAIN");
    if (!wanted || !*wanted || g_str_equal(wanted, "farm") || toolchain_has_name(toolchain, wanted))
        return false;
    bool known = false, has_it = launch->invocation->mode == MODE_RUN;
    json_each (other, launch->toolchains) {
        bool chosen = toolchain_has_name(other, wanted);
        known |= chosen;
        has_it |= chosen && json_text(contents(other, "tools"), launch->invocation->tool);
    }
    return has_it || !known;
}

static bool has_tool(const Launch *launch, const json_t *toolchain)
{
    const Invocation *invocation = launch->invocation;
    if (invocation->mode == MODE_IN_JOB)
        return true;
    if (is_ruled_out(launch, toolchain))
        return false;
    if (invocation->mode == MODE_RUN)
        return g_str_equal(json_text_or(toolchain, "target", ""), launch->target);
    return json_text(contents(toolchain, "tools"), invocation->tool) || has_local_program(launch, toolchain);
}

/* The first of the toolchain's files that this machine lacks, or has in another version. */
static const char *find_difference(const Launch *launch, const json_t *toolchain)
{
    const json_t *parts = contents(toolchain, "parts");
    json_each_member (path, parts) {
        struct stat status;
        Digest digest;
        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
            !digest_memo_get(launch->memo, AT_FDCWD, path, &status, &digest, NULL) ||
            !g_str_equal(digest.hex, json_text_or(parts, path, "")))
            return path;
    }
    return NULL;
}

/* Among several CUDA versions, prefers one that is installed where the local compiler is, and has the GPUs asked for.
 */
static int suitability(const Launch *launch, const json_t *toolchain)
{
    int score = has_local_program(launch, toolchain) ? 1000 : 0;
    strv_each (argument, launch->invocation->argv) {
        for (const char *at = argument; (at = strstr(at, "sm_")); at++) {
            g_autofree char *arch = g_strndup(at, strspn(at, G_CSET_a_2_z G_CSET_DIGITS "_"));
            score += json_has_word(json_object_get(toolchain, "archs"), arch);
        }
    }
    return score;
}

static int compare_candidates(const void *a, const void *b, void *launch)
{
    const json_t *left = *(json_t *const *)a, *right = *(json_t *const *)b;
    int lead = suitability(launch, right) - suitability(launch, left);
    return lead ? lead : toolchain_is_better(right, left) - toolchain_is_better(left, right);
}

static bool explain_absence(const Launch *launch, GError **error)
{
    g_autoptr(GPtrArray) selectors = text_list_new();
    json_each (toolchain, launch->toolchains) {
        g_autofree char *selector = toolchain_selector(toolchain);
        text_list_add_once(selectors, selector);
    }
    g_autofree char *list = text_join(", ", text_list_words(selectors));
    const char *wanted = g_getenv("ACCELFARM_TOOLCHAIN");
    return fail(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers '%s'%s%s; this farm has: %s",
                launch->target ? launch->target : launch->invocation->tool,
                wanted && *wanted ? " for ACCELFARM_TOOLCHAIN=" : "", wanted ? wanted : "",
                *list ? list : "no workers");
}

/* A wrapper script may read any variable, and a unit gets only those of compilers. */
static bool check_no_wrapper(const Launch *launch, GError **error)
{
    const Invocation *invocation = launch->invocation;
    if (invocation->mode != MODE_LOCAL_COMPILER || has_local_program(launch, launch->toolchain))
        return true;
    char start[3] = "";
    auto_fd int fd = open(invocation->local, O_RDONLY | O_CLOEXEC);
    return read(fd, start, 2) != 2 || !g_str_equal(start, "#!") ||
           fail(error, FARM_ERROR_NO_TOOLCHAIN, "%s is a script that the farm's toolchain lacks", invocation->local);
}

bool toolchains_choose(Launch *launch, GError **error)
{
    g_autoptr(json_t) list = load_list(launch, error);
    if (!list)
        return false;
    launch->toolchains = json_incref(json_object_get(list, "toolchains"));
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    json_each (toolchain, launch->toolchains)
        if (has_tool(launch, toolchain))
            g_ptr_array_add(candidates, toolchain);
    g_ptr_array_sort_with_data(candidates, compare_candidates, launch);
    const char *difference = NULL;
    for (unsigned i = 0; i < candidates->len && !launch->toolchain; i++) {
        const char *path =
            launch->invocation->mode == MODE_LOCAL_COMPILER ? find_difference(launch, candidates->pdata[i]) : NULL;
        difference = difference ? difference : path;
        launch->toolchain = path ? NULL : candidates->pdata[i];
    }
    if (launch->toolchain || !difference)
        return launch->toolchain ? check_no_wrapper(launch, error) : explain_absence(launch, error);
    return fail(error, FARM_ERROR_NO_TOOLCHAIN,
                "this machine's %s is not the farm's (%s differs); set ACCELFARM_TOOLCHAIN=farm to use the farm's",
                launch->invocation->tool, difference);
}

static bool is_same_kind(const json_t *toolchain, const json_t *other)
{
    strv_each (key, WORDS("target", "name", "version"))
        if (!json_equal(json_object_get(toolchain, key), json_object_get(other, key)))
            return false;
    return true;
}

bool toolchains_offer(const Launch *launch, const json_t *toolchain)
{
    json_each (offered, launch->toolchains)
        if (is_same_kind(offered, launch->toolchain) &&
            json_equal(json_object_get(offered, "identity"), json_object_get(toolchain, "identity")) &&
            json_equal(json_object_get(offered, "stamp"), json_object_get(toolchain, "stamp")))
            return true;
    return false;
}

char *toolchains_stamp_file(const Launch *launch)
{
    g_autoptr(GString) fingerprints = g_string_new(NULL);
    bool settled = true;
    json_each (offered, launch->toolchains) {
        g_autofree char *fingerprint = toolchain_fingerprint(offered);
        if (is_same_kind(offered, launch->toolchain)) {
            g_string_append_printf(fingerprints, "%s\n", fingerprint);
            settled &= json_text(offered, "stamp") != NULL;
        }
    }
    g_autofree char *selector = toolchain_selector(launch->toolchain);
    g_autofree char *name =
        g_strdup_printf("%s.stamp", g_strcanon(selector, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS ".", '-'));
    char *path = remote_file(launch, name);

    /* Many launchers get here at once. A second write would make the first one's output look out of date. */
    g_autofree char *known = NULL;
    auto_fd int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (fd >= 0 && flock(fd, LOCK_EX) == 0 && g_file_get_contents(path, &known, NULL, NULL) && (settled || !*known) &&
        !g_str_equal(known, fingerprints->str) && ftruncate(fd, 0) == 0)
        fs_write_all(fd, fingerprints->str, fingerprints->len, path, NULL);
    return path;
}
