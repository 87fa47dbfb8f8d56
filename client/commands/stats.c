#include "client/commands/commands.h"

#include "client/launcher/stats.h"
#include "common/base/folders.h"

typedef struct {
    const char *name;
    const char *label;
} Counter;

static const Counter outcomes[] = {
    {"local_hits", "hits on this machine"},    {"farm_hits", "hits on the farm"},
    {"farm_runs", "runs on the farm"},         {"local_runs", "runs on this machine"},
    {"errors", "calls that could not be run"},
};

static const Counter passes[] = {{"pass_runs", "passes that ran"}, {"pass_hits", "passes that were hits"}};

static const Counter differences[] = {
    {"folder", "another folder, or another name for the output"},
    {"macro", "a macro that is not used"},
    {"text", "a change that the preprocessor drops"},
};

static const Counter reasons[] = {
    {"changing", "a file changed while it ran"},
    {"full", "the farm was full, and a core here was free"},
    {"failed", "the command failed"},
    {"clock", "it depends on the date or time"},
    {"cpu", "it depends on the CPU"},
    {"random", "it may depend on chance"},
    {"unobserved", "it could not be fully observed"},
    {"local", "only this machine can give its result"},
    {"toolchain", "the farm lacks this very toolchain"},
    {"outside", "it needs a file that may not be sent or written"},
    {"refused", "the farm or its answer was refused"},
    {"unreachable", "the farm was unreachable"},
    {"farm_error", "the farm could not run it"},
};

static json_t *gather(const json_t *counters, const char *prefix, const Counter *rows, size_t count)
{
    json_t *group = json_object();
    for (size_t i = 0; i < count; i++) {
        g_autofree char *name = g_strconcat(prefix, rows[i].name, NULL);
        json_object_set_new(group, rows[i].name, json_integer(json_int(counters, name)));
    }
    return group;
}

static void print_group(const json_t *group, const char *heading, const Counter *rows, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (json_int(group, rows[i].name) > 0) {
            printf("%s%10" G_GINT64_FORMAT "  %s\n", heading, json_int(group, rows[i].name), rows[i].label);
            heading = "";
        }
    }
}

static json_t *arrange(const json_t *counters)
{
    json_t *stats = gather(counters, "", outcomes, G_N_ELEMENTS(outcomes));
    json_object_update_new(stats, gather(counters, "", passes, G_N_ELEMENTS(passes)));
    json_t *uncached = gather(counters, "uncached.", reasons, G_N_ELEMENTS(reasons));
    json_object_set_new(stats, "hits_despite",
                        gather(counters, "hits_despite.", differences, G_N_ELEMENTS(differences)));
    json_object_update_new(stats, json_pack("{sf sI so}", "seconds_saved",
                                            (double)json_int(counters, "microseconds_saved") / G_USEC_PER_SEC,
                                            STATS_CACHE_BYTES, (json_int_t)json_int(counters, STATS_CACHE_BYTES),
                                            "uncached", uncached));
    return stats;
}

static void print_stats(const json_t *stats)
{
    for (size_t i = 0; i < G_N_ELEMENTS(outcomes); i++)
        printf("%10" G_GINT64_FORMAT "  %s\n", json_int(stats, outcomes[i].name), outcomes[i].label);
    g_autofree char *size = g_format_size_full((uint64_t)json_int(stats, STATS_CACHE_BYTES), G_FORMAT_SIZE_IEC_UNITS);
    printf("%10.1f  seconds of compiling saved\n\nThe cache on this machine takes at most %s.\n",
           json_real_value(json_object_get(stats, "seconds_saved")), size);
    print_group(stats, "\nWithin the runs on the farm:\n", passes, G_N_ELEMENTS(passes));
    print_group(json_object_get(stats, "hits_despite"), "\nOf the hits, in spite of:\n", differences,
                G_N_ELEMENTS(differences));
    print_group(json_object_get(stats, "uncached"), "\nNot cached, or only on this machine, because:\n", reasons,
                G_N_ELEMENTS(reasons));
}

bool command_stats(Cli *cli, GError **error)
{
    gboolean zero = false;
    const GOptionEntry entries[] = {
        {"zero", 0, 0, G_OPTION_ARG_NONE, &zero, "Start the counts again, after printing them", NULL}, {0}};
    if (!cli_parse(cli, entries, 0, 0, error))
        return false;
    g_autofree char *folder = folders_cache();
    g_autoptr(json_t) counters = stats_read(folder, zero);
    g_autoptr(json_t) stats = arrange(counters);
    if (!cli_report_json(cli, stats))
        print_stats(stats);
    return true;
}
