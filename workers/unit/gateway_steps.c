/* The steps of a job's ninja that are hits; see step.h. The worker works out the command that the shell, the wrapper
 * and the launcher would come to, and leaves to them whatever takes more than reading the step. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/plain_call.h"
#include "common/project/wrapper_call.h"
#include "workers/unit/gateway_state.h"

#include <string.h>

typedef struct {
    const char *folder;
    GStrv variables;
    Words argv;
} Step;

static void *compile_plain_words(void *data G_GNUC_UNUSED)
{
    return g_regex_new(
        "\\A(?:[\\w ./=,+:@%\\x80-\\xff-]++|\\\\[^\\n]|'[^']*+'|\"(?:[^\"$`\\\\]++|\\\\[\"\\\\])*+\")*+\\z",
        G_REGEX_RAW | G_REGEX_OPTIMIZE, 0, NULL);
}

/* NULL unless the shell would only take the quotes away, and run those words. */
static GStrv split(const char *text)
{
    static GOnce once = G_ONCE_INIT;
    GStrv words = NULL;
    if (*text == '/' && g_regex_match(g_once(&once, compile_plain_words, NULL), text, 0, NULL))
        g_shell_parse_argv(text, NULL, &words, NULL);
    return words;
}

/* A PWD that leads there through a link is part of the command. */
static bool has_plain_folder(const Gateway *gateway, const Step *step)
{
    const char *logical = g_environ_getenv(step->variables, "PWD");
    if (!logical || g_str_equal(logical, step->folder))
        return true;
    const char *inside = path_below(logical, LAYOUT_ROOT);
    auto_fd int other = inside && path_is_inside(inside) ? fs_find_folder_inside(gateway->job->workspace, inside) : -1;
    return other >= 0;
}

static bool is_plain(const Gateway *gateway, const Step *step, const char *path)
{
    return path && gateway_is_usual_path(gateway, digest_of(path, strlen(path)).hex) &&
           g_strcmp0(g_environ_getenv(step->variables, "LC_ALL"), "C.UTF-8") == 0 && has_plain_folder(gateway, step);
}

/* Response files are left to the launcher, which can read them. */
static bool deliver(Gateway *gateway, const Step *step, Words argv)
{
    const Traits *traits = traits_of(*argv);
    g_autoptr(GHashTable) variables = command_line_variables(traits, (Words)step->variables);
    g_hash_table_insert(variables, g_strdup("LC_ALL"), g_strdup("C.UTF-8"));
    g_autoptr(CommandLine) line = command_line_parse(traits, argv + 1, variables, false);
    if (!plain_call_fits(line) || line->means & MEANS_RESPONSE_FILE)
        return false;
    g_autoptr(UnitCommand) command = plain_call_command(line, *argv, argv, step->folder, variables);
    g_autoptr(json_t) encoded = shape_encode(&unit_command_shape, command);
    g_autoptr(UnitReply) reply = gateway_deliver_remembered(gateway, encoded, true);
    return reply;
}

/* Whether the job finds the same by that path shows in the record's observation. */
static bool deliver_wrapped(Gateway *gateway, const Step *step)
{
    const char *program = *step->argv;
    g_autofree char *real = system_real_path(gateway->task->toolchain->site->system, program);
    const Wrapper *wrapper = real ? g_hash_table_lookup(gateway->job->wrappers, real) : NULL;
    if (!wrapper || wrapper_has_patterns(wrapper) || traits_of(real)->searches_own_folder ||
        g_environ_getenv(step->variables, WRAPPER_BARE))
        return false;
    g_autoptr(CommandLine) line = command_line_parse(traits_of(program), step->argv + 1, NULL, false);
    g_auto(Wrapped) wrapped = wrapper_apply(&(WrapperCall){wrapper, program, step->argv + 1, line, step->folder});
    g_autofree char *path = wrapper_search_path(g_environ_getenv(step->variables, "PATH"));
    return !wrapped.kept && !wrapped.names_own_gpus && is_plain(gateway, step, path) &&
           deliver(gateway, step, text_list_words(wrapped.command));
}

static bool take(Gateway *gateway, const Step *step)
{
    if (!g_str_equal(*step->argv, LAYOUT_LAUNCHER))
        return deliver_wrapped(gateway, step);
    return step->argv[1] && *step->argv[1] == '/' &&
           is_plain(gateway, step, g_environ_getenv(step->variables, "PATH")) && deliver(gateway, step, step->argv + 1);
}

bool gateway_take_step(Gateway *gateway, Api *api G_GNUC_UNUSED, const ApiCall *call, GError **error)
{
    g_autoptr(GPtrArray) strings = text_split_at_nul(call->body);
    g_auto(GStrv) argv = strings->len >= 2 ? split(strings->pdata[0]) : NULL;
    bool is_done = argv && take(gateway, &(Step){strings->pdata[1], (GStrv)strings->pdata + 2, (Words)argv});
    return !is_done || call->sink("+", 1, call->context, error);
}
