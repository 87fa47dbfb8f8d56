/* The commands of accelfarm: one table, and a file for each. */
#pragma once

#include "client/cli/cli.h"

/* Runs the command that `arguments` starts with, and gives the exit status. */
int commands_run(char **arguments);

/* Where `key generate` leaves a key for `login`, in the user's folder of settings. */
#define GENERATED_KEY_NAME "generated.key"

/* Of the commands for the CI cache. */
#define FOLDER_OPTION(folder)                                                                                          \
    {                                                                                                                  \
        "dir", 'C', 0, G_OPTION_ARG_FILENAME, folder, "The folder that paths are relative to (default: this one)",     \
            "DIR"                                                                                                      \
    }

typedef bool CommandFunction(Cli *cli, GError **error);

CommandFunction command_build, command_lock, command_status, command_targets, command_jobs, command_logs,
    command_cancel, command_fetch;
CommandFunction command_key_create, command_key_generate, command_key_add, command_token_create;
CommandFunction command_credential_list, command_credential_revoke, command_proxy;
CommandFunction command_cache_save, command_cache_restore, command_cache_key, command_cache_list, command_cache_delete;
CommandFunction command_env_push, command_env_list;
CommandFunction command_run, command_shims, command_why, command_stats, command_purge;
CommandFunction command_login, command_doctor, command_init, command_verify, command_web;
