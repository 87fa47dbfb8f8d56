/* Opens the places where a farm keeps its data: its folder, its database and its bucket. */
#pragma once

#include "common/latch.h"
#include "server/farm.h"
#include "server/options.h"

/* The caller owns the result. */
char *state_path(const Options *options, const char *name);

/* Creates the folder, and keeps other daemons from it. Gives a descriptor to close, or -1. */
int state_lock(const Options *options, GError **error);

/* Fails unless there is a farm to work on. */
bool state_check_exists(const Options *options, GError **error);

/* Sets the farm's `db`, `store` and `bucket`. Fails where the blobs are known to be elsewhere. */
bool state_open(const Options *options, const Latch *stop, Farm *farm, GError **error);
/* Frees those three, also after a failure. */
void state_close(Farm *farm);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Farm, state_close)
