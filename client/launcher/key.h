/* What a launch is looked up by. */
#pragma once

#include "client/launcher/launch.h"

/* Sets the launch's command, its text, key, lineage and place. `program` is the first word as the sandbox gets it. */
void key_make(Launch *launch, const char *program);
