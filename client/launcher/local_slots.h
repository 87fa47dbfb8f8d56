/* Shares this machine's cores among the launchers that would otherwise wait for the farm, and among a job's links. */
#pragma once

#include <stdbool.h>

/* Takes a free one, which closing the result or ending gives back. Unless it `waits`, -1 where all are taken. */
int local_slot_take(const char *folder, bool waits);
