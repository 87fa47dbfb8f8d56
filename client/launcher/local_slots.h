/* Shares this machine's cores among the launchers that would otherwise wait for the farm. */
#pragma once

/* Takes a free one, which closing the result or ending gives back. -1 where all are taken. */
int local_slot_take(const char *folder);
