/* The steps that a job's ninja offers; see step.h. The worker works out the command that the shell, the wrapper
 * and the launcher would come to, and leaves to them whatever takes more than reading the step. */
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/file_kind.h"
#include "common/project/lineage.h"
#include "common/project/plain_call.h"
#include "common/project/wrapper_call.h"
#include "workers/unit/gateway_state.h"
#include "workers/unit/step.h"

#include <string.h>

typedef struct {
    const char *folder;
    GStrv variables;
    Words argv;
    bool waits;
    Api *api;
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
    if (g_regex_match(g_once(&once, compile_plain_words, NULL), text, 0, NULL))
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

static int64_t ask_length(const Gateway *gateway, const Step *step, const char *program, const CommandLine *line)
{
    g_autoptr(GPtrArray) sources = text_list_new(), outputs = text_list_new();
    bool compiles = false;
    list_each (const Argument, argument, line->arguments) {
        compiles |= argument->is_operand && file_is_source(argument->text);
        if (argument->means & MEANS_ANY_OUTPUT && *argument->text != '-')
            text_list_extend(outputs, WORDS(argument->text));
        else if (argument->is_operand && file_is_input(argument->text))
            text_list_extend(sources, WORDS(argument->text));
    }
    if (!compiles)
        return 0;
    Digest lineage = gateway_lineage(gateway, lineage_of(path_name(program), text_list_words(sources)).hex);
    g_autofree char *target =
        g_strdup_printf("/v1/costs/%s?place=%s&lease=%s", lineage.hex,
                        lineage_place(step->folder, text_list_words(outputs)).hex, gateway->task->lease->grant->lease);
    g_autoptr(json_t) cost = api_json(step->api, "GET", target, NULL, NULL);
    return CLAMP(json_int(cost, "microseconds"), 0, G_TIME_SPAN_DAY);
}

/* `argv` is what the launcher would get. Response files are left to it, since it can read them. */
static int64_t answer_launchers(Gateway *gateway, const Step *step, Words argv, bool may_deliver)
{
    const Traits *traits = traits_of(*argv);
    g_autoptr(GHashTable) variables = command_line_variables(traits, (Words)step->variables);
    g_hash_table_insert(variables, g_strdup("LC_ALL"), g_strdup("C.UTF-8"));
    g_autoptr(CommandLine) line = command_line_parse(traits, argv + 1, variables, false);
    if (may_deliver && plain_call_fits(line) && !(line->means & MEANS_RESPONSE_FILE)) {
        g_autoptr(UnitCommand) command = plain_call_command(line, *argv, argv, step->folder, variables);
        g_autoptr(json_t) encoded = shape_encode(&unit_command_shape, command);
        g_autoptr(UnitReply) reply = gateway_deliver_remembered(gateway, encoded, true);
        if (reply)
            return STEP_DONE;
    }
    return step->waits ? ask_length(gateway, step, *argv, line) : 0;
}

/* Whether the job finds the same by that path shows in the record's observation. */
static int64_t answer_wrappers(Gateway *gateway, const Step *step, Words argv)
{
    g_autofree char *real = system_real_path(gateway->task->toolchain->site->system, *argv);
    const Wrapper *wrapper = real ? g_hash_table_lookup(gateway->job->wrappers, real) : NULL;
    if (!wrapper)
        return 0;
    if (wrapper_has_patterns(wrapper) || traits_of(real)->searches_own_folder ||
        g_environ_getenv(step->variables, WRAPPER_BARE))
        return answer_launchers(gateway, step, argv, false);
    g_autoptr(CommandLine) line = command_line_parse(traits_of(*argv), argv + 1, NULL, false);
    g_auto(Wrapped) wrapped = wrapper_apply(&(WrapperCall){wrapper, *argv, argv + 1, line, step->folder});
    g_autofree char *path = wrapper_search_path(g_environ_getenv(step->variables, "PATH"));
    return answer_launchers(gateway, step, text_list_words(wrapped.command),
                            !wrapped.kept && !wrapped.names_own_gpus && is_plain(gateway, step, path));
}

/* What ccache runs depends on its settings, so behind it only the length is given. */
static int64_t answer(Gateway *gateway, const Step *step)
{
    bool is_direct = !g_str_equal(path_name(*step->argv), STEP_CCACHE);
    Words argv = step->argv + !is_direct;
    if (!*argv || **argv != '/')
        return 0;
    if (!g_str_equal(*argv, LAYOUT_LAUNCHER))
        return is_direct ? answer_wrappers(gateway, step, argv) : answer_launchers(gateway, step, argv, false);
    if (!argv[1] || *argv[1] != '/')
        return 0;
    return answer_launchers(gateway, step, argv + 1,
                            is_direct && is_plain(gateway, step, g_environ_getenv(step->variables, "PATH")));
}

bool gateway_take_step(Gateway *gateway, Api *api, const ApiCall *call, GError **error)
{
    g_autoptr(GPtrArray) strings = text_split_at_nul(call->body);
    GStrv parts = (GStrv)strings->pdata;
    g_auto(GStrv) argv = strings->len >= 3 ? split(parts[1]) : NULL;
    int64_t reply =
        argv ? answer(gateway, &(Step){parts[2], parts + 3, (Words)argv, g_str_equal(*parts, STEP_WAITS), api}) : 0;
    return call->sink(&reply, sizeof reply, call->context, error);
}
