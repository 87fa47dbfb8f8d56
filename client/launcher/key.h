/* What a launch is looked up by. */
#pragma once

#include "client/launcher/launch.h"

/* Sets the launch's command, its text, key, lineage and place. `program` is the first word as the sandbox gets it. */
void key_make(Launch *launch, const char *program);

/* Keeps a record of the launch's command on this machine, under its key and its kin's; and one that `has_run` as the
 * last of its lineage. */
void key_keep(const Launch *launch, const Record *record, bool has_run);
/* That last one, or NULL. The caller owns it. */
Record *key_load_last(const Launch *launch);
