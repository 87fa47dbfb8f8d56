/* Opens the places where a farm keeps its data: its folder, its database and its bucket. */
#pragma once

#include "common/base/latch.h"
#include "server/farm.h"
#include "server/options.h"

/* The caller owns the result. */
char *state_path(const Options *options, const char *name);

/* These come first, and change nothing. They fail where the options name the wrong database, or one that has been
 * lost; the first also where there is no farm yet. */
bool state_check(const Options *options, GError **error);
bool state_check_or_new(const Options *options, GError **error);

/* Creates the folder, and keeps other daemons from it. Gives a descriptor to close, or -1. */
int state_lock(const Options *options, GError **error);

/* Keeps other users from the folder and its secrets, whatever modes a restore has given them. */
bool state_protect(const Options *options, GError **error);

/* Does that, and sets the farm's `db`, `store` and `bucket`. Fails where the blobs are known to be elsewhere, or to be
 * another's. */
bool state_open(const Options *options, const Latch *stop, Farm *farm, GError **error);
/* Frees those three, also after a failure. */
void state_close(Farm *farm);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Farm, state_close)
