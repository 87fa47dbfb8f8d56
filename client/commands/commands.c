#include "client/commands/commands.h"

#include <string.h>

/* clang-format off */
static const Subcommand commands[] = {
    {"build",        "[DIR | --git URL] [-- CONFIGURE_OPTION...]", "Build a project on the farm, and fetch what it makes", command_build},
    {"lock",         "[DIR]",                  "Pin a project's environments, clones and downloads",       command_lock},
    {"env push",     "FILE",                   "Send a saved image to the farm, and print its digest",     command_env_push},
    {"env list",     "",                       "List the farm's environments and pushed images",           command_env_list},
    {"run",          "--target T -- COMMAND...", "Run any command on this folder, in a target's sandbox",  command_run},
    {"shims",        "DIR",                    "Make links named after the farm's compilers, for PATH",    command_shims},
    {"why",          "[JOB]",                  "Explain the last compile that missed, or a job",           command_why},
    {"stats",        "",                       "Count this machine's hits and misses",                     command_stats},
    {"status",       "",                       "Show the farm's workers, queue and cache",                 command_status},
    {"web",          "[JOB|PAGE]",             "Print a link that logs a browser in to the status pages",  command_web},
    {"targets",      "",                       "List the toolchains that the farm offers",                 command_targets},
    {"jobs",         "",                       "List recent jobs",                                         command_jobs},
    {"logs",         "JOB",                    "Print a job's log, and follow it while the job runs",      command_logs},
    {"cancel",       "JOB",                    "Cancel a job",                                             command_cancel},
    {"fetch",        "JOB",                    "Wait for a job, and download its artifacts",               command_fetch},
    {"purge",        "JOB | --key NAME | --worker NAME", "Remove a bad result, so that it is built again",  command_purge},
    {"verify",       "FILE",                   "Check an artifact against its signed provenance",          command_verify},
    {"init",         "[DIR]",                  "Write a first accelfarm.json from what a folder holds",    command_init},
    {"login",        "FILE",                   "Check a client.json and install it; '-' reads stdin",      command_login},
    {"doctor",       "",                       "Check this machine's set-up, and say how to mend it",      command_doctor},
    {"cache save",   "KEY PATH...",            "Put files and folders in the CI cache",                    command_cache_save},
    {"cache restore", "KEY [PATH...]",         "Write an entry's files, or only those below PATH",         command_cache_restore},
    {"cache key",    "PREFIX GLOB...",         "Print a key made from the digests of files",               command_cache_key},
    {"cache list",   "[PREFIX]",               "List the entries that you may read",                       command_cache_list},
    {"cache delete", "KEY",                    "Remove an entry from your scope",                          command_cache_delete},
    {"proxy",        "",                       "Let ccache and other tools reach a farm on TLS",           command_proxy},
    {"key create",   "NAME --role ROLE",       "Make a key, and print a client.json for it",               command_key_create},
    {"key generate", "",                       "Make a key that stays here, and print its public half",    command_key_generate},
    {"key add",      "NAME PUBLIC_KEY --role ROLE", "Admit a generated key, and print a client.json for it", command_key_add},
    {"key list",     "",                       "List the farm's keys",                                     command_credential_list},
    {"key revoke",   "NAME",                   "Refuse a key from now on",                                 command_credential_revoke},
    {"token create", "NAME --role ROLE",       "Make a token for the CI cache, and print it",              command_token_create},
    {"token list",   "",                       "List the farm's tokens",                                   command_credential_list},
    {"token revoke", "NAME",                   "Refuse a token from now on",                               command_credential_revoke},
};
/* clang-format on */

static void print_help(FILE *stream, const char *group)
{
    fputs("Usage: accelfarm COMMAND [OPTION...]\n       accelfarm COMPILER [ARGUMENT...]    as in: accelfarm nvcc -c "
          "k.cu\n\n",
          stream);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++)
        if (g_str_has_prefix(commands[i].name, group))
            fprintf(stream, "  %-14s %s\n", commands[i].name, commands[i].summary);
    fputs("\n'accelfarm COMMAND --help' describes a command's options.\n", stream);
}

/* Sets `*words` to how many arguments name the command. */
static const Subcommand *find_command(char **arguments, int *words)
{
    g_autofree char *pair = g_strjoin(" ", arguments[0], arguments[1], NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        *words = strchr(commands[i].name, ' ') ? 2 : 1;
        if (g_str_equal(commands[i].name, *words == 2 ? pair : arguments[0]))
            return &commands[i];
    }
    return NULL;
}

static bool asks_for_help(const char *argument)
{
    return argument && g_strv_contains(WORDS("--help", "-h", "help"), argument);
}

static int explain_unknown(char **arguments)
{
    g_autofree char *group = g_strconcat(arguments[0], " ", NULL);
    g_autoptr(GPtrArray) names = text_list_new();
    bool is_group = false;
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        g_ptr_array_add(names, g_strdup(commands[i].name));
        is_group |= g_str_has_prefix(commands[i].name, group);
    }
    if (is_group && (!arguments[1] || asks_for_help(arguments[1]))) {
        print_help(arguments[1] ? stdout : stderr, group);
        return arguments[1] ? 0 : EXIT_USAGE;
    }
    g_autofree char *typed = g_strjoin(" ", arguments[0], is_group ? arguments[1] : NULL, NULL);
    g_autofree char *hint = text_suggest(typed, text_list_words(names));
    fprintf(stderr, "accelfarm: unknown command '%s'; %s\n", typed, hint);
    return EXIT_USAGE;
}

int commands_run(char **arguments)
{
    if (!arguments[0] || asks_for_help(arguments[0])) {
        print_help(arguments[0] ? stdout : stderr, "");
        return arguments[0] ? 0 : EXIT_USAGE;
    }
    if (text_is_among(arguments[0], WORDS("--version", "-v"))) {
        puts("accelfarm " ACCELFARM_VERSION);
        return 0;
    }
    int words;
    const Subcommand *command = find_command(arguments, &words);
    if (!command)
        return explain_unknown(arguments);

    g_auto(Cli) cli = {command, .arguments = g_strdupv(arguments + words - 1)};
    g_autoptr(GError) error = NULL;
    bool done = command->run(&cli, &error);
    /* A key that was printed to a full disk is lost, so that must not pass for success. */
    if (done && (fflush(stdout) == 0 || fail_errno(&error, "cannot write the result")))
        return cli.status;
    g_auto(GStrv) lines = g_strsplit(error->message, "\n", -1);
    strv_each (line, lines)
        cli_print_line(stderr, "%s%s", line == lines[0] ? "accelfarm: " : "", line);
    return cli_status_for(error);
}
