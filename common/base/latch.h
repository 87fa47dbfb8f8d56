/* A flag that threads can wait for, also with poll(). Any thread may call any function except latch_free(). */
#pragma once

#include "common/base/error.h"

typedef struct Latch Latch;

Latch *latch_new(void);

/* A latch that SIGINT, SIGTERM and SIGHUP set. A second signal ends the process. Call it before any thread starts.
 * It lasts as long as the process. */
Latch *latch_for_signals(void);
/* The same, except that a first SIGTERM sets only `*drain`. Any other of the signals sets both. */
Latch *latch_for_signals_after_drain(Latch **drain);

void latch_set(Latch *latch);
void latch_clear(Latch *latch);

/* These take NULL as a latch that is never set. latch_wait() says whether it was set within the time. */
bool latch_is_set(const Latch *latch);
bool latch_wait(const Latch *latch, int milliseconds);
int latch_fd(const Latch *latch);

void latch_free(Latch *latch);
