#include "client/launcher/launcher.h"

#include "client/launcher/deliver.h"
#include "client/launcher/fallback.h"
#include "client/launcher/fit.h"
#include "client/launcher/guess.h"
#include "client/launcher/job_hit.h"
#include "client/launcher/key.h"
#include "client/launcher/kin_proofs.h"
#include "client/launcher/kin_record.h"
#include "client/launcher/own_compiler.h"
#include "client/launcher/purges.h"
#include "client/launcher/remote.h"
#include "client/launcher/report.h"
#include "client/launcher/toolchains.h"
#include "client/launcher/variables.h"
#include "common/base/folders.h"
#include "common/base/fs.h"
#include "common/base/path.h"

#include <stdio.h>
#include <string.h>

/* A compiler stops at the first header that it lacks, so a long chain of computed includes takes many. */
#define MAX_ROUNDS 64
#define MAX_KIN 6

typedef enum {
    STEP_LOOKING,
    STEP_CHANGED, /* it has become another command, which is looked up anew */
    STEP_DELIVERED,
    STEP_FAILED_THERE, /* the local compiler is to have the last word */
} Step;

typedef struct {
    Launch launch;
    Record *earlier; /* the nearest to a hit so far */
    Step step;
    int status;
    const char *trouble; /* the counter for an error, where the error's code does not tell it */
    GError *obstacle;    /* why the farm cannot run the command, where the local compiler can */
} Launcher;

static void forget_kin(Launch *launch)
{
    g_clear_pointer(&launch->preprocessor, preprocessor_free);
    g_clear_pointer(&launch->kin, kin_free);
    g_clear_pointer(&launch->refusal, g_free);
}

static void close_folder(Launch *launch)
{
    forget_kin(launch);
    g_clear_pointer(&launch->own, own_compiler_free);
    g_clear_pointer(&launch->cache, local_cache_free);
    g_clear_pointer(&launch->memo, digest_memo_free);
    g_clear_pointer(&launch->toolchains, g_ptr_array_unref);
    launch->toolchain = NULL;
}

static void launcher_clear(Launcher *launcher)
{
    Launch *launch = &launcher->launch;
    close_folder(launch);
    g_clear_pointer(&launcher->earlier, record_free);
    g_clear_pointer(&launch->api, api_free);
    g_clear_pointer(&launch->config, config_free);
    g_clear_pointer(&launch->policy, policy_free);
    g_clear_pointer(&launch->names, g_ptr_array_unref);
    g_clear_pointer(&launch->invocation, invocation_free);
    g_clear_error(&launch->away);
    g_clear_error(&launcher->obstacle);
    fd_close(&launch->slot);
    g_strfreev(launch->hints);
    g_clear_pointer(&launch->tried, g_ptr_array_unref);
    shape_unref(launch->command);
    g_free(launch->command_text);
    g_free(launch->notes);
    g_free(launch->folder);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Launcher, launcher_clear)

static bool give_up(Launcher *launcher, const char *counter, const char *reason, GError **error)
{
    launcher->trouble = counter;
    return fail(error, FARM_ERROR_INVALID, "%s", reason);
}

/* `links` is what checking a record found. */
static bool learn_links(Launcher *launcher, GHashTable *links)
{
    GHashTable *known = launcher->launch.invocation->links;
    map_each (path, first, links)
        if (!g_hash_table_contains(known, path) && g_hash_table_insert(known, g_strdup(path), g_strdup(first)))
            launcher->step = STEP_CHANGED;
    return launcher->step == STEP_CHANGED;
}

/* For a record that holds. Unless this fails, the step says what became of it. */
static bool use_record(Launcher *launcher, const Record *record, bool from_farm, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autofree char *misfit = fit_result(launch, record);
    if (misfit)
        return give_up(launcher, FALLBACK_LOCAL, misfit, error);
    g_autoptr(GError) cause = NULL;
    if (from_farm && !remote_fetch(launch, record, error))
        return false;
    if (deliver(launch, record, &cause)) {
        launcher->step = STEP_DELIVERED;
        launcher->status = (int)record->result->status;
    } else if (error_is(cause, FARM_ERROR_CONFLICT)) {
        launcher->step = STEP_CHANGED;
        launch->invocation->exact = true;
    } else {
        launcher->trouble = error_is(cause, FARM_ERROR_FORBIDDEN) ? "outside"
                            : error_is(cause, FARM_ERROR_INVALID) ? FALLBACK_LOCAL
                                                                  : NULL;
        return fail_with(error, &cause);
    }
    return true;
}

static void keep_as_earlier(Launcher *launcher, Record *record)
{
    g_clear_pointer(&launcher->earlier, record_free);
    launcher->earlier = record;
}

/* Takes over `record`. A hit that cannot be delivered, because a blob has gone, is only a miss. `despite` is the
 * counter for one that was made from its kin's. */
static bool try_record(Launcher *launcher, Record *record, bool from_farm, const char *despite, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autoptr(Record) owned = record;
    g_autoptr(GHashTable) links = shape_map_new();
    g_autoptr(GError) cause = NULL;
    bool holds = record && fit_reusable(launch, record, links);
    /* Another of the command's records may have had this machine's variables. */
    g_autofree char *variable =
        holds && unit_is_callers_compiler(record->result) ? variables_find_difference(launch, record) : NULL;
    bool used = holds && !variable &&
                (learn_links(launcher, links) || use_record(launcher, record, from_farm && !despite, &cause));
    if (record && !used)
        report_tried(launch, record);
    if (used && (from_farm || despite))
        key_keep(launch, record, false);
    if (used && despite)
        kin_keep_text(launch, record);
    if (launcher->step == STEP_DELIVERED)
        report_hit(launch, from_farm ? "farm_hits" : "local_hits", despite, record);
    else if (used || !launcher->earlier)
        keep_as_earlier(launcher, g_steal_pointer(&owned));
    bool gone = error_is(cause, FARM_ERROR_NOT_FOUND) || error_is(cause, FARM_ERROR_CORRUPT) ||
                error_is(cause, FARM_ERROR_INCOMPLETE);
    return !cause || gone || fail_with(error, &cause);
}

/* Takes over `record`. */
static bool try_kin(Launcher *launcher, Record *record, bool from_farm, GError **error)
{
    g_autoptr(Record) owned = record;
    const char *despite = NULL;
    Record *derived = kin_record_derive(&launcher->launch, record, from_farm, &despite);
    return !derived || try_record(launcher, derived, from_farm, despite, error);
}

static bool look_among_kin(Launcher *launcher, const GPtrArray *farms, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autoptr(GPtrArray) kept =
        launch->kin && !launch->no_cache ? local_cache_find(launch->cache, &launch->kin->key) : NULL;
    Digest digest;
    list_each (const char, hex, kept)
        if (launcher->step == STEP_LOOKING && hex_index < MAX_KIN && digest_parse(hex, &digest) &&
            !try_kin(launcher, record_load(local_cache_store(launch->cache), &digest, NULL), false, error))
            return false;
    list_each (const Vouched, vouched, kept ? farms : NULL)
        if (launcher->step == STEP_LOOKING && !text_is_among(vouched->record.hex, text_list_words(kept)) &&
            !try_kin(launcher, remote_record(launch, vouched, NULL), true, error))
            return false;
    return true;
}

static bool look_here(Launcher *launcher, GError **error)
{
    const Launch *launch = &launcher->launch;
    g_autoptr(GPtrArray) kept = local_cache_find(launch->cache, &launch->key);
    Digest digest;
    strv_each (hex, kept->pdata)
        if (launcher->step == STEP_LOOKING && digest_parse(hex, &digest) &&
            !try_record(launcher, record_load(local_cache_store(launch->cache), &digest, NULL), false, NULL, error))
            return false;
    return true;
}

/* Sets `*kin` to the farm's, which the caller owns. */
static bool look_on_farm(Launcher *launcher, GPtrArray **kin, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autoptr(UnitReply) found = remote_lookup(launch, error);
    if (!found)
        return false;
    launcher->step = job_hit_take(found) ? STEP_DELIVERED : launcher->step;
    *kin = g_ptr_array_ref(found->kin);
    launch->no_cache |= found->no_cache;
    launch->hints = launch->hints ? launch->hints : g_steal_pointer(&found->hints);
    list_each (const Vouched, vouched, found->records) {
        if (launcher->step != STEP_LOOKING)
            return true;
        g_autoptr(GError) cause = NULL;
        Record *record = remote_record(launch, vouched, &cause);
        if (error_is(cause, FARM_ERROR_FORBIDDEN))
            return fail_with(error, &cause);
        if (!try_record(launcher, record, true, NULL, error))
            return false;
    }
    if (!launcher->earlier && found->earlier)
        launcher->earlier = remote_record(launch, found->earlier, NULL);
    return true;
}

static bool explain_deadlock(Launcher *launcher, const Inputs *inputs, const GArray *differences, GError **error)
{
    if (differences->len == 0)
        return fail(error, FARM_ERROR_FORBIDDEN, "the farm answered with the result of another command");
    const Seen *seen = &g_array_index(differences, Seen, 0);
    g_autofree char *path = seen_path(seen);
    if (inputs_refused(inputs) && !seen->toolchain && !launcher->launch.own) {
        launcher->trouble = "outside";
        return fail(error, FARM_ERROR_FORBIDDEN,
                    "refusing to send '%s' to the farm: it is hidden, or neither in the project nor below a path that "
                    "the command names; name it or its folder in the command, as with -I",
                    inputs_refused(inputs));
    }
    if (seen->kind == SEEN_ON_PATH && g_str_equal(seen->value, SEEN_NOWHERE))
        return fail(error, FARM_ERROR_NO_TOOLCHAIN, "PATH here finds a '%s', which the farm lacks", seen->name);
    if (seen->kind == SEEN_ON_PATH)
        return fail(error, FARM_ERROR_NO_TOOLCHAIN, "PATH here finds another '%s' than the farm's %s", seen->name,
                    path);
    return fail(error, FARM_ERROR_NO_TOOLCHAIN, "%s is not the same here and on the farm", path);
}

static bool is_uncached_for(const Record *record, const char *reason)
{
    return g_strcmp0(record->result->uncached, reason) == 0;
}

/* The run has shown that it needs stdin. That makes it another command. */
static bool needs_another_command(const Invocation *invocation, const Record *record)
{
    return is_uncached_for(record, "stdin") && !invocation->input;
}

static Record *run_once(Launch *launch, const Inputs *inputs, bool again, const Record *earlier, GError **error)
{
    g_autoptr(GString) enclosed = g_string_new(NULL);
    g_autoptr(json_t) request = inputs_send(inputs, again, earlier, enclosed, error);
    return request ? remote_run(launch, request, enclosed, error) : NULL;
}

/* Runs the command until what it saw is what this machine has. */
static Record *converge(Launcher *launcher, GHashTable *links, GError **error)
{
    Launch *launch = &launcher->launch;
    g_autoptr(Inputs) inputs = inputs_new(launch);
    const Record *earlier = launcher->earlier;
    guess_inputs(launch, inputs, earlier);
    for (int round = 0, stalls = 0; round < MAX_ROUNDS; round++) {
        g_autoptr(GError) cause = NULL;
        g_autoptr(Record) record = run_once(launch, inputs, stalls > 0, earlier, &cause);
        if (earlier && error_is(cause, FARM_ERROR_INCOMPLETE)) {
            earlier = NULL;
            continue;
        }
        if (launch->slot >= 0)
            return fail_with_null(error, &cause);
        g_autoptr(GArray) differences = g_array_new(false, false, sizeof(Seen));
        if (record &&
            (needs_another_command(launch->invocation, record) || fit_holds(launch, record, differences, links)))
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
    launcher->trouble = "outside";
    return fail_null(error, FARM_ERROR_SYSTEM,
                     "the command still looked for more files after %d runs on the farm, or they keep changing",
                     MAX_ROUNDS);
}

/* A compiler that no worker has goes with the unit, once a run here has shown its files. */
static bool choose_toolchain(Launch *launch, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return launch->toolchain || toolchains_choose(launch, &cause) ||
           (error_is(cause, FARM_ERROR_NO_TOOLCHAIN) && launch->invocation->mode->match == MATCH_FILES &&
            own_compiler_choose(launch)) ||
           (launch->toolchain = NULL, fail_with(error, &cause));
}

static bool run_on_farm(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    Invocation *invocation = launch->invocation;
    g_autoptr(GHashTable) links = shape_map_new();
    if (!choose_toolchain(launch, error))
        return false;
    kin_expect_run(launch);
    g_autoptr(Record) record = converge(launcher, links, error);
    if (!record)
        return false;
    if (needs_another_command(invocation, record)) {
        launcher->step = STEP_CHANGED;
        return invocation_read_input(invocation, error);
    }
    if (is_uncached_for(record, "cpu") && invocation->mode->is_compiler)
        return give_up(launcher, "cpu", fit_native_reason, error);
    /* The sandbox lacks much that a compiler may need, such as a home folder and this machine's PATH. */
    if (!learn_links(launcher, links) && invocation->local && record->result->status != 0)
        launcher->step = STEP_FAILED_THERE;
    if (launcher->step == STEP_LOOKING && !use_record(launcher, record, true, error))
        return false;
    if (!record->result->uncached) {
        key_keep(launch, record, false);
        kin_keep_text(launch, record);
    }
    if (launcher->step == STEP_CHANGED)
        keep_as_earlier(launcher, g_steal_pointer(&record));
    else
        report_run(launch, launcher->earlier, record);
    return true;
}

static bool prepare(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    Invocation *invocation = launch->invocation;
    launch->names = names_find(invocation);
    launch->policy = policy_new(invocation, launch->names);
    const char *counter;
    g_autofree char *misfit = fit_command(launch, &counter);
    /* What comes through a pipe can be no input of a record's. */
    bool runs_here = invocation->mode->match == MATCH_FILES;
    if (misfit && !(runs_here && g_str_equal(counter, "cpu")))
        return give_up(launcher, counter, misfit, error);
    if (invocation->line->means & MEANS_STDIN && !invocation_read_input(invocation, error))
        return false;
    if (!remote_connect(launch, runs_here ? &launcher->obstacle : error))
        launcher->trouble = runs_here && error_is(launcher->obstacle, FARM_ERROR_UNREACHABLE) ? FALLBACK_ALONE : NULL;
    else if (misfit)
        give_up(launcher, counter, misfit, &launcher->obstacle);
    return launch->api || runs_here;
}

static bool open_folder(Launch *launch, bool keeps, GError **error)
{
    launch->memo = digest_memo_open(launch->folder);
    launch->cache = local_cache_open(launch->folder, keeps, error);
    if (launch->cache && keeps && launch->config)
        local_cache_set_epoch(launch->cache, purges_epoch(launch));
    return launch->cache && (launch->invocation->mode->match == MATCH_FILES || toolchains_choose(launch, error));
}

static bool may_ask_farm(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    bool may_fall_back = invocation_may_fall_back(launch->invocation);
    if (launcher->obstacle || (may_fall_back && launch->away)) {
        *error = g_error_copy(launcher->obstacle ? launcher->obstacle : launch->away);
        return false;
    }
    if (may_fall_back && remote_is_slow_to_fail(launch))
        return fail(error, FARM_ERROR_UNREACHABLE, "the farm at %s does not answer", launch->config->url);
    remote_be_patient(launch);
    return true;
}

static bool attempt(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    const Invocation *invocation = launch->invocation;
    launcher->step = STEP_LOOKING;
    forget_kin(launch);
    const char *program = invocation->mode->is_compiler ? invocation->local : invocation->argv[0];
    key_make(launch, program ? program : toolchains_program(launch));
    if (!launch->no_cache && !look_here(launcher, error))
        return false;
    if (launcher->step != STEP_LOOKING)
        return true;
    launch->kin = kin_of(invocation, launch->command, launch->names, launch->policy);
    g_autoptr(GPtrArray) kin = NULL;
    g_autoptr(GError) cause = NULL;
    if (may_ask_farm(launcher, &cause) && !launch->no_cache)
        look_on_farm(launcher, &kin, &cause);
    if (!look_among_kin(launcher, kin, error))
        return false;
    return launcher->step != STEP_LOOKING || (cause ? fail_with(error, &cause) : run_on_farm(launcher, error));
}

static bool serve_from_folder(Launcher *launcher, bool keeps, GError **error)
{
    bool going = open_folder(&launcher->launch, keeps, error);
    while (going && launcher->step <= STEP_CHANGED)
        going = attempt(launcher, error);
    return going;
}

/* These are what a cache folder gives that is deleted, full or unwritable. */
static bool may_blame_folder(const Launcher *launcher, const GError *cause)
{
    FarmError code = error_code(cause);
    return !launcher->trouble && launcher->launch.config && !launcher->obstacle && !launcher->launch.own &&
           (code == FARM_ERROR_SYSTEM || code == FARM_ERROR_NOT_FOUND || code == FARM_ERROR_DISK_FULL ||
            code == FARM_ERROR_CORRUPT);
}

static bool serve(Launcher *launcher, GError **error)
{
    Launch *launch = &launcher->launch;
    bool keeps = !launch->invocation->mode->has_worker && !setting_is_off("ACCELFARM_LOCAL_CACHE");
    for (unsigned failures = 0;; failures++) {
        g_autoptr(GError) cause = NULL;
        if (serve_from_folder(launcher, keeps && failures == 0, &cause))
            return true;
        char *other = may_blame_folder(launcher, cause) ? local_cache_stand_in(failures) : NULL;
        if (!other)
            return fail_with(error, &cause);
        close_folder(launch);
        g_free(launch->folder);
        launch->folder = other;
        /* The agent puts its socket there too. */
        g_setenv("ACCELFARM_CACHE_DIR", other, true);
    }
}

bool launcher_stays_in_job(const CommandLine *line)
{
    bool compiles = line->means & MEANS_SLOW_LINK;
    list_each (const Argument, argument, line->arguments) {
        const char *text = argument->text;
        if (g_str_has_prefix(path_name(text), "conftest") || strstr(text, "cmTC_") || strstr(text, "CompilerId") ||
            strstr(text, "meson-private") || g_str_has_prefix(text, "sanitycheck"))
            return true;
        bool is_given_a_language = line->means & MEANS_LANGUAGE && line->means & MEANS_OUTPUT &&
                                   line->means & MEANS_NO_LINK && !(line->means & MEANS_STDIN) &&
                                   !path_below(text, "/dev");
        compiles |= argument->is_operand && (file_is_source(text) || is_given_a_language);
    }
    return !compiles || line->means & (MEANS_PREPROCESS | MEANS_LISTS_ONLY | MEANS_QUESTION);
}

int launcher_run(Words argv, const Mode *mode, const RunSettings *settings)
{
    g_autoptr(GError) error = NULL;
    g_auto(Launcher) launcher = {
        {invocation_new(argv, mode, &error), .notes = folders_cache(), .folder = folders_cache(), .slot = -1}};
    Launch *launch = &launcher.launch;
    if (!launch->invocation) {
        fprintf(stderr, "accelfarm: %s\n", error->message);
        return EXIT_LAUNCHER;
    }
    if (!launch->invocation->directory)
        return fallback_exec(launch->invocation);
    if (job_hit_try(launch->invocation))
        return 0;
    if (settings) {
        launch->target = settings->target;
        launch->listing = settings->listing;
        launch->no_cache = settings->no_cache;
    }
    if (prepare(&launcher, &error) && serve(&launcher, &error))
        return launcher.step == STEP_DELIVERED ? launcher.status : fallback(launch, FALLBACK_REPEAT, NULL, NULL);
    if (!launcher.earlier && launch->cache && launch->command)
        launcher.earlier = key_load_last(launch);
    /* Whatever keeps the caller's compiler from travelling, a run here may show what was lacking. */
    bool stays = launch->own && launch->slot < 0 && !error_is(error, FARM_ERROR_UNREACHABLE);
    return fallback(launch, stays ? "toolchain" : launcher.trouble, error, launcher.earlier);
}
