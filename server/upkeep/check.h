/* `accelfarmd check`: reads every blob, and drops what is damaged. The daemon may be running meanwhile. */
#pragma once

#include "common/error.h"

/* Prints what it found. It fails only where the state cannot be read, or the database itself is damaged. */
bool check_state(const char *state, GError **error);
