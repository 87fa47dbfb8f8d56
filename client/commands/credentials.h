/* What the commands for keys and for tokens share. `kind` is "key" or "token". */
#pragma once

#include "client/cli/cli.h"

/* Parses a command that makes one, into the body of its request. The caller owns that. */
json_t *credentials_parse(Cli *cli, const char *kind, unsigned arguments, GError **error);

bool credentials_list(Cli *cli, const char *kind, GError **error);
bool credentials_revoke(Cli *cli, const char *kind, GError **error);
