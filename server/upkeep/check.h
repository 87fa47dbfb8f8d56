/* `accelfarmd check`: reads the database and every blob, drops what is damaged, and prints what it found. */
#pragma once

#include "server/options.h"

/* Daemons may be running. */
bool check_farm(const Options *options, GError **error);
