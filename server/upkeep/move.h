/* `accelfarmd move`: takes a stopped farm's data to the database and the bucket that the options name. */
#pragma once

#include "server/options.h"

/* It can be run again after any failure. */
bool move_farm(const Options *options, GError **error);
