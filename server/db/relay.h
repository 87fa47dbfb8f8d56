/* Carries the topics of db_notify() from one daemon to the others, over PostgreSQL's NOTIFY. */
#pragma once

#include "server/db/db.h"

typedef struct Relay Relay;

/* The texts that carry the keys of `topics` from the daemon `sender`, as a text list that the caller owns. */
GPtrArray *relay_pack(const char *sender, const json_t *topics);

/* Calls `listener` on a thread of its own for what others than `self` send. Borrows the strings. */
Relay *relay_start(const char *url, const char *self, DbListener *listener, void *context);
void relay_stop(Relay *relay);
