#include "client/launcher/toolchains.h"

#include "client/launcher/programs.h"
#include "client/launcher/remote.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <string.h>
#include <sys/file.h>
#include <unistd.h>

#define FRESH_SECONDS 2

/* clang-format off */
static const Shape contents_shape = SHAPE(ToolchainContents, "a toolchain's contents",
    MEMBER(ToolchainContents, tools, AS_MAP, REQUIRED),
    MEMBER(ToolchainContents, parts, AS_MAP),
    MEMBER(ToolchainContents, roots, AS_WORDS));

static const Shape toolchain_shape = SHAPE(FarmToolchain, "a toolchain",
    MEMBER(UnitToolchain, target, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, name, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, version, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, identity, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, stamp, AS_TEXT),
    MEMBERS(FarmToolchain, AS_TEXT, environment, machine),
    MEMBER(FarmToolchain, rank, AS_NUMBER),
    MEMBER(FarmToolchain, archs, AS_WORDS),
    MEMBER(FarmToolchain, contents, AS_STRUCT, .shape = &contents_shape));
/* clang-format on */

static json_t *read_remembered(const char *path, bool *fresh)
{
    struct stat status;
    g_autoptr(GBytes) text = stat(path, &status) == 0 ? fs_read_file(AT_FDCWD, path, 64 * MIB, NULL) : NULL;
    *fresh = text && ABS(g_get_real_time() / G_USEC_PER_SEC - status.st_mtime) <= FRESH_SECONDS;
    return text ? json_parse_bytes(text, path, NULL) : NULL;
}

static json_t *load_list(const Launch *launch, GError **error)
{
    if (launch->invocation->mode->has_worker)
        return api_json(launch->api, "GET", "/v1/toolchains", NULL, error);
    const char *given = g_getenv(ENVIRONMENT_TOOLCHAINS);
    if (given && *given)
        return json_parse(given, strlen(given), ENVIRONMENT_TOOLCHAINS, error);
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

static const char *program_in(const Launch *launch, const FarmToolchain *toolchain)
{
    return toolchain->contents ? g_hash_table_lookup(toolchain->contents->tools, launch->invocation->tool) : NULL;
}

const char *toolchains_program(const Launch *launch)
{
    return program_in(launch, launch->toolchain);
}

char *toolchains_selector(const FarmToolchain *toolchain)
{
    return g_strdup_printf("%s/%s@%s", toolchain->is.target, toolchain->is.name, toolchain->is.version);
}

char *toolchains_wanted(const Launch *launch)
{
    return launch->invocation->mode->match == MATCH_FILES ? g_strdup(launch->toolchain->is.identity) : NULL;
}

/* Under any of its names, such as gcc-12. */
static bool has_local_program(const Launch *launch, const FarmToolchain *toolchain)
{
    map_each (name, path, launch->invocation->local ? toolchain->contents->tools : NULL)
        if (programs_are_same(launch->invocation->local, path))
            return true;
    return false;
}

static bool has_name(const FarmToolchain *toolchain, const char *wanted)
{
    g_auto(GStrv) parts = g_strsplit(wanted, "@", 2);
    return g_str_equal(toolchain->is.name, parts[0]) &&
           (!parts[1] || text_version_matches(toolchain->is.version, parts[1]));
}

/* A choice of one toolchain, such as nvcc@13, says nothing about the tools that it lacks. */
static bool is_ruled_out(const Launch *launch, const FarmToolchain *toolchain)
{
    const char *wanted = g_getenv("ACCELFARM_TOOLCHAIN");
    if (!wanted || !*wanted || g_str_equal(wanted, "farm") || toolchain->environment || has_name(toolchain, wanted))
        return false;
    bool known = false, has_it = launch->target;
    list_each (const FarmToolchain, other, launch->toolchains) {
        known |= has_name(other, wanted);
        has_it |= has_name(other, wanted) && program_in(launch, other);
    }
    return has_it || !known;
}

static bool is_candidate(const Launch *launch, const FarmToolchain *toolchain)
{
    Match match = launch->invocation->mode->match;
    if (match == MATCH_STATE || !toolchain->contents || is_ruled_out(launch, toolchain))
        return match == MATCH_STATE;
    return match == MATCH_TARGET ? g_str_equal(toolchain->is.target, launch->target)
                                 : program_in(launch, toolchain) || has_local_program(launch, toolchain);
}

/* One of the toolchain's files that this machine lacks, or has in another version. */
static const char *find_difference(const Launch *launch, const FarmToolchain *toolchain)
{
    map_each (path, hex, toolchain->contents->parts) {
        struct stat status;
        Digest digest;
        if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) ||
            !digest_memo_get(launch->memo, AT_FDCWD, path, &status, &digest, NULL) || !g_str_equal(digest.hex, hex))
            return path;
    }
    return NULL;
}

/* Among several versions, prefers one that is installed where the local compiler is, and has the GPUs asked for. */
static int suitability(const Launch *launch, const FarmToolchain *toolchain)
{
    int score = has_local_program(launch, toolchain) ? 1000 : 0;
    list_each (const Argument, argument, launch->invocation->line->arguments) {
        g_auto(GStrv) names = argument->means & MEANS_GPU_ARCH ? g_strsplit_set(argument->text, "=,[]\"", -1) : NULL;
        strv_each (name, toolchain->archs ? names : NULL)
            score += g_strv_contains((Words)toolchain->archs, name);
    }
    return score;
}

static int compare_candidates(const void *a, const void *b, void *launch)
{
    const FarmToolchain *left = *(void *const *)a, *right = *(void *const *)b;
    int lead = suitability(launch, right) - suitability(launch, left);
    return lead                        ? lead
           : left->rank != right->rank ? (left->rank > right->rank ? 1 : -1)
                                       : strverscmp(right->is.version, left->is.version);
}

static bool explain_absence(const Launch *launch, GError **error)
{
    g_autoptr(GPtrArray) selectors = text_list_new();
    list_each (const FarmToolchain, toolchain, launch->toolchains) {
        g_autofree char *selector = toolchains_selector(toolchain);
        text_list_add_once(selectors, selector);
    }
    g_autofree char *list = text_join(", ", text_list_words(selectors));
    const char *wanted = g_getenv("ACCELFARM_TOOLCHAIN");
    return fail(error, FARM_ERROR_NO_TOOLCHAIN, "no worker offers '%s'%s%s; this farm has: %s",
                launch->target ? launch->target : launch->invocation->tool,
                wanted && *wanted ? " for ACCELFARM_TOOLCHAIN=" : "", wanted ? wanted : "",
                *list ? list : "no workers");
}

static bool choose_by_files(Launch *launch, const GPtrArray *candidates, GError **error)
{
    const char *difference = NULL;
    list_each (const FarmToolchain, toolchain, candidates) {
        const char *its =
            has_local_program(launch, toolchain) ? find_difference(launch, toolchain) : launch->invocation->local;
        if (!its) {
            launch->toolchain = toolchain;
            return true;
        }
        difference = difference ? difference : its;
    }
    return fail(error, FARM_ERROR_NO_TOOLCHAIN,
                "this machine's %s is not the farm's (%s differs); once it has run here, it travels to the farm",
                launch->invocation->tool, difference);
}

static bool choose_from(Launch *launch, const json_t *list, GError **error)
{
    g_clear_pointer(&launch->toolchains, g_ptr_array_unref);
    launch->toolchains = shape_decode_list(&toolchain_shape, json_object_get(list, "toolchains"), error);
    if (*error)
        return false;
    g_autoptr(GPtrArray) candidates = g_ptr_array_new();
    list_each (FarmToolchain, toolchain, launch->toolchains)
        if (is_candidate(launch, toolchain))
            g_ptr_array_add(candidates, toolchain);
    if (candidates->len == 0)
        return explain_absence(launch, error);
    g_ptr_array_sort_with_data(candidates, compare_candidates, launch);
    if (launch->invocation->mode->match == MATCH_FILES)
        return choose_by_files(launch, candidates, error);
    launch->toolchain = candidates->pdata[0];
    return true;
}

/* Slurm may have a partition whose toolchains nobody has seen yet. Asking starts a worker there. */
static json_t *ask_for_more(const Launch *launch, GError **error)
{
    g_autoptr(GBytes) text = remote_call(launch, &(ApiCall){"GET", "/v1/toolchains?start=1", .impatient = true}, error);
    g_autofree char *path = remote_file(launch, "toolchains");
    if (text)
        temp_file_replace(path, g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    return text ? json_parse_bytes(text, "the farm's list of toolchains", error) : NULL;
}

bool toolchains_choose(Launch *launch, GError **error)
{
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) list = load_list(launch, &cause);
    for (bool has_asked = false; !choose_from(launch, list, &cause); has_asked = true) {
        if (!error_is(cause, FARM_ERROR_NO_TOOLCHAIN) || !json_flag(list, "unseen") ||
            (has_asked && invocation_may_fall_back(launch->invocation)))
            return fail_with(error, &cause);
        g_usleep(has_asked * G_TIME_SPAN_SECOND);
        g_clear_error(&cause);
        json_decref(list);
        list = ask_for_more(launch, &cause);
    }
    return true;
}

static bool is_chosen_kind(const Launch *launch, const FarmToolchain *toolchain)
{
    const UnitToolchain *one = &toolchain->is, *other = &launch->toolchain->is;
    return g_str_equal(one->target, other->target) && g_str_equal(one->name, other->name) &&
           g_str_equal(one->version, other->version);
}

bool toolchains_vouch_for(const Launch *launch, const UnitToolchain *toolchain)
{
    /* These have their files compared: here, or by the job's worker. */
    bool vouches = launch->invocation->mode->match == MATCH_FILES || launch->invocation->mode->match == MATCH_STATE;
    list_each (const FarmToolchain, offered, vouches ? NULL : launch->toolchains)
        if (is_chosen_kind(launch, offered) && g_str_equal(offered->is.identity, toolchain->identity) &&
            (offered->environment || g_strcmp0(offered->is.stamp, toolchain->stamp) == 0))
            return true;
    return vouches;
}

char *toolchains_stamp_file(const Launch *launch)
{
    g_autoptr(GString) fingerprints = g_string_new(NULL);
    bool settled = true;
    list_each (const FarmToolchain, offered, launch->toolchains) {
        if (is_chosen_kind(launch, offered)) {
            g_string_append_printf(fingerprints, "%s:%s\n", offered->is.identity,
                                   offered->is.stamp ? offered->is.stamp : "");
            settled &= offered->is.stamp != NULL;
        }
    }
    g_autofree char *selector = toolchains_selector(launch->toolchain);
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
