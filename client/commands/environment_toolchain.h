/* The toolchain that `run` and `shims` use where the manifest's entry has an environment. */
#pragma once

#include "client/cli/cli.h"

/* Sets `*list` to what GET /v1/toolchains would give for that entry of the current folder's manifest, or to NULL if it
 * has no environment. The farm makes the environment if it must. The caller owns the list. */
bool environment_toolchain_find(Cli *cli, const char *entry, json_t **list, GError **error);

/* The entry's own `target`, or else `entry`. The caller owns it. */
char *environment_toolchain_target(const char *entry);
