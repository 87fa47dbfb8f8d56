/* The command that installs the farm's own client, and the ticket in it.
 *
 * curl cannot sign, so a ticket stands for a key or a token: on the route of that download alone, and while that key is
 * good. It is the key's id with a MAC, so nothing is stored. Any thread may call these; the caller owns the results.
 */
#pragma once

#include "server/auth/identity.h"
#include "server/db/keys.h"

#define TICKET_PREFIX "ticket_"

char *ticket_for(const Identity *identity, const char *key_id);

/* The id of the key that it stands for, or NULL if this farm did not make it. */
char *ticket_key_id(const Identity *identity, const char *ticket);

/* One line for a POSIX shell. A worker's key gets all programs, and any other the client. */
char *ticket_install_command(const Identity *identity, const Key *key);
