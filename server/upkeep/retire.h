/* `accelfarmd retire ID`: says that another database that used this farm's bucket is gone for good. */
#pragma once

#include "server/options.h"

/* This farm's daemons may be running. */
bool retire_database(const Options *options, GError **error);
