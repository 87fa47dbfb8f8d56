#include "client/launcher/launcher.h"

#include "client/launcher/check.h"
#include "client/launcher/deliver.h"
#include "client/launcher/fallback.h"
#include "client/launcher/guess.h"
#include "client/launcher/key.h"
#include "client/launcher/remote.h"
#include "client/launcher/report.h"
#include "client/launcher/toolchains.h"
#include "common/path.h"

#include <stdio.h>
#include <string.h>

/* A compiler stops at the first header that it lacks, so a long chain of computed includes takes many. */
#define MAX_ROUNDS 64

typedef struct {
    Launch launch;
    Record *earlier;     /* the nearest to a hit so far */
    int status;          /* -1 until a record has been delivered */
    const char *trouble; /* the counter for an error, where the error's code does not tell it */
} Launcher;

static void launcher_clear(Launcher *launcher)
{
    Launch *launch = &launcher->launch;
    g_clear_pointer(&launcher->earlier, record_free);
    g_clear_pointer(&launch->cache, local_cache_free);
    g_clear_pointer(&launch->api, api_free);
    g_clear_pointer(&launch->config, config_free);
    g_clear_pointer(&launch->memo, digest_memo_free);
    g_clear_pointer(&launch->policy, policy_free);
    g_clear_pointer(&launch->names, g_ptr_array_unref);
    g_clear_pointer(&launch->invocation, invocation_free);
    json_decref(launch->toolchains);
    json_decref(launch->command);
    g_free(launch->command_text);
    g_free(launch->folder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Launcher, launcher_clear)

/* Takes over `record`. A hit that cannot be delivered, because a blob has gone, is only a miss. */
static bool try_record(Launcher *launcher, Record *record, bool from_farm, GError **error)
{
    const Launch *launch = &launcher->launch;
    g_autoptr(Record) owned = record;
    g_autoptr(GError) cause = NULL;
    if (record && check_reusable(launch, record) && (!from_farm || remote_fetch(launch, record, &cause)) &&
        deliver(launch, record, &cause)) {
        launcher->status = (int)json_int(record->result, "status");
        if (from_farm)
            local_cache_keep(launch->cache, &launch->key, &record->digest);
        report_hit(launch, from_farm ? "farm_hits" : "local_hits", record);
    } else if (!launcher->earlier) {
        launcher->earlier = g_steal_pointer(&owned);
    }
    bool gone = error_is(cause, FARM_ERROR_NOT_FOUND) || error_is(cause, FARM_ERROR_CORRUPT) ||
                error_is(cause, FARM_ERROR_INCOMPLETE);
    return !cause || gone || fail_with(error, &cause);
}

static bool look_here(Launcher *launcher, GError **error)
{
    const Launch *launch = &launcher->launch;
    g_autoptr(GPtrArray) kept = local_cache_find(launch->cache, &launch->key);
    Digest digest;
    strv_each (hex, kept->pdata)
        if (launcher->status < 0 && digest_parse(hex, &digest) &&
            !try_record(launcher, record_load(local_cache_store(launch->cache), &digest, NULL), false, error))
            return false;
    return true;
}

static bool look_on_farm(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autoptr(json_t) found = remote_lookup(launch, error);
    launch->no_cache |= json_flag(found, "fresh");
    json_each (vouched, json_object_get(found, "records")) {
        g_autoptr(GError) cause = NULL;
        Record *record = launcher->status < 0 ? remote_record(launch, vouched, &cause) : NULL;
        if (error_is(cause, FARM_ERROR_FORBIDDEN))
            return fail_with(error, &cause);
        if (!try_record(launcher, record, true, error))
            return false;
    }
    if (!launcher->earlier && json_object_get(found, "earlier"))
        launcher->earlier = remote_record(launch, json_object_get(found, "earlier"), NULL);
    return found;
}

static bool explain_deadlock(Launcher *launcher, const Inputs *inputs, const GArray *differences, GError **error)
{
    if (differences->len == 0)
        return fail(error, FARM_ERROR_FORBIDDEN, "the farm answered with the result of another command");
    const Seen *seen = &g_array_index(differences, Seen, 0);
    g_autofree char *path = seen_path(seen);
    if (inputs_refused(inputs) && !seen->toolchain) {
        launcher->trouble = "outside";
        return fail(error, FARM_ERROR_FORBIDDEN,
                    "refusing to send '%s' to the farm: it is hidden, or neither in the project nor below a path that "
                    "the command names; name it or its folder in the command, as with -I",
                    inputs_refused(inputs));
    }
    if (seen->kind == SEEN_ON_PATH)
        return fail(error, FARM_ERROR_NO_TOOLCHAIN, "PATH here finds another '%s' than the farm's %s", seen->name,
                    path);
    return fail(error, FARM_ERROR_NO_TOOLCHAIN, "%s is not the same here and on the farm", path);
}

static bool is_uncached_for(const Record *record, const char *reason)
{
    return g_strcmp0(json_text(record->result, "uncached"), reason) == 0;
}

/* The run has shown that it needs stdin, or the real paths in place of UNIT_ROOT. That makes it another command. */
static bool needs_another_command(const Invocation *invocation, const Record *record)
{
    return (is_uncached_for(record, "stdin") && !invocation->input) ||
           (is_uncached_for(record, "root") && invocation->root);
}

/* Runs the command until what it saw is what this machine has. */
static Record *converge(Launcher *launcher, GError **error)
{
    const Launch *launch = &launcher->launch;
    g_autoptr(Inputs) inputs = inputs_new(launch);
    guess_inputs(launch, inputs, launcher->earlier);
    for (int round = 0, stalls = 0; round < MAX_ROUNDS; round++) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(Record) record = remote_run(launch, inputs, stalls > 0, &cause);
        g_autoptr(GArray) differences = g_array_new(false, false, sizeof(Seen));
        if (record && (needs_another_command(launch->invocation, record) || check_holds(launch, record, differences)))
            return g_steal_pointer(&record);
        unsigned before = inputs_changes(inputs);
        guess_again(launch, inputs, differences, round >= 2);
        /* The farm cancels a unit whose launcher was suspended for a while. */
        if (inputs_changes(inputs) != before || error_is(cause, FARM_ERROR_CANCELLED))
            continue;
        /* The run may have been shared with a caller whose files have other times, or a blob may have been evicted. */
        bool worth_another = error_is(cause, FARM_ERROR_INCOMPLETE) ||
                             (differences->len > 0 && strchr(g_array_index(differences, Seen, 0).value, '@'));
        if (worth_another && stalls++ == 0)
            continue;
        if (cause)
            fail_with(error, &cause);
        else
            explain_deadlock(launcher, inputs, differences, error);
        return NULL;
    }
    fail(error, FARM_ERROR_SYSTEM,
         "the command still looked for more files after %d runs on the farm, or they keep changing", MAX_ROUNDS);
    return NULL;
}

static bool refuse_native(Launcher *launcher, GError **error)
{
    launcher->trouble = "cpu";
    return fail(error, FARM_ERROR_INVALID,
                "'native' means this machine's hardware, which the farm cannot see; name an architecture");
}

static bool run_on_farm(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autoptr(Record) record = launch->toolchain || toolchains_choose(launch, error) ? converge(launcher, error) : NULL;
    if (!record)
        return false;
    if (needs_another_command(launch->invocation, record)) {
        if (is_uncached_for(record, "stdin"))
            return invocation_read_input(launch->invocation, error);
        launch->invocation->root = NULL;
        return true;
    }
    if (is_uncached_for(record, "cpu") && launch->invocation->mode != MODE_RUN)
        return refuse_native(launcher, error);
    if (!remote_fetch(launch, record, error) || !deliver(launch, record, error))
        return false;
    launcher->status = (int)json_int(record->result, "status");
    if (!json_object_get(record->result, "uncached"))
        local_cache_keep(launch->cache, &launch->key, &record->digest);
    report_run(launch, launcher->earlier, record);
    return true;
}

static bool check_portable(Launcher *launcher, GError **error)
{
    const char *previous = "";
    strv_each (argument, launcher->launch.invocation->argv) {
        if (g_str_has_suffix(argument, "=native")
                ? strstr(argument, "arch") || strstr(argument, "-mtune") || strstr(argument, "-mcpu")
                : g_str_equal(argument, "-xHost") || (g_str_equal(argument, "native") && strstr(previous, "-arch")))
            return refuse_native(launcher, error);
        if (strstr(argument, "/dev/fd/") || strstr(argument, "/proc/self/")) {
            launcher->trouble = "outside";
            return fail(error, FARM_ERROR_INVALID, "'%s' exists only in this process; give the compiler a file",
                        argument);
        }
        previous = argument;
    }
    for (unsigned i = 0; i < launcher->launch.names->len; i++) {
        const Name *name = launcher->launch.names->pdata[i];
        if (S_ISFIFO(name->type) && !g_str_has_prefix(name->spelled, "/dev/std")) {
            launcher->trouble = "outside";
            return fail(error, FARM_ERROR_INVALID, "'%s' is a pipe; give the compiler a file", name->spelled);
        }
    }
    return true;
}

static bool prepare(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    Invocation *invocation = launch->invocation;
    launch->memo = digest_memo_open(launch->folder);
    launch->names = names_find(invocation);
    launch->policy = policy_new(invocation, launch->names);
    for (unsigned i = 0; invocation->root && i < launch->names->len; i++) {
        const Name *name = launch->names->pdata[i];
        if (strstr(name->spelled, "/..") && !path_below(name->physical, invocation->root))
            invocation->root = NULL;
    }
    if (!check_portable(launcher, error) ||
        (invocation_seems_to_read_input(invocation) && !invocation_read_input(invocation, error)))
        return false;
    launch->cache = local_cache_open(
        launch->folder, invocation->mode != MODE_IN_JOB && !setting_is_off("ACCELFARM_LOCAL_CACHE"), error);
    return launch->cache && (invocation->mode == MODE_LOCAL_COMPILER || toolchains_choose(launch, error));
}

static bool attempt(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    const Invocation *invocation = launch->invocation;
    key_make(launch, invocation->mode == MODE_RUN ? invocation->argv[0]
                     : invocation->local          ? invocation->local
                                                  : toolchains_program(launch));
    if (!launch->no_cache && !look_here(launcher, error))
        return false;
    if (launcher->status >= 0)
        return true;
    if (!remote_connect(launch, error))
        return false;
    if (launch->invocation->local && !setting_is_off("ACCELFARM_FALLBACK") && remote_is_slow_to_fail(launch))
        return fail(error, FARM_ERROR_UNREACHABLE, "the farm at %s does not answer", launch->config->url);
    return (launch->no_cache || look_on_farm(launcher, error)) &&
           (launcher->status >= 0 || run_on_farm(launcher, error));
}

static bool serve(Launcher *launcher, GError **error)
{
    bool going = prepare(launcher, error);
    while (going && launcher->status < 0)
        going = attempt(launcher, error);
    return going;
}

/* In a job only compiles are units. Its links and its probes of the compiler gain nothing from travelling. */
static bool is_worth_a_unit(Words argv)
{
    bool has_source = false;
    for (Words argument = argv + 1; *argument; argument++) {
        const char *word = *argument;
        if (g_strv_contains(WORDS("-E", "-M", "-MM", "--version", "-dryrun", "--dryrun"), word) ||
            g_str_has_prefix(path_name(word), "conftest") || strstr(word, "cmTC_") || strstr(word, "CompilerId") ||
            strstr(word, "meson-private") || g_str_has_prefix(word, "sanitycheck"))
            return false;
        has_source |= (*word != '-' && names_is_source(word) && !g_str_equal(argument[-1], "-o")) ||
                      g_str_has_prefix(word, "-fsycl-targets");
    }
    return has_source;
}

int launcher_run(Words argv, Mode mode, const RunSettings *settings)
{
    g_autoptr(GError) error = NULL;
    g_auto(Launcher) launcher = {{invocation_new(argv, mode, &error), .folder = config_cache_folder()}, .status = -1};
    Launch *launch = &launcher.launch;
    if (!launch->invocation) {
        fprintf(stderr, "accelfarm: %s\n", error->message);
        return EXIT_LAUNCHER;
    }
    if (mode == MODE_IN_JOB && launch->invocation->local && !is_worth_a_unit(argv))
        return fallback_exec(launch->invocation);
    if (settings) {
        launch->target = settings->target;
        launch->listing = settings->listing;
        launch->no_cache = settings->no_cache;
    }
    return serve(&launcher, &error) ? launcher.status : fallback(launch, launcher.trouble, error);
}
