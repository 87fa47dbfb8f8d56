/* Tells whether a driver that ran its passes side by side has printed what it would have with one thread. Each pass's
 * messages are put between marks, which the driver relays with them. Any thread may call these. */
#pragma once

#include <glib.h>
#include <stdbool.h>

void pass_messages_mark(GString *messages);

typedef enum {
    MESSAGES_NONE,
    MESSAGES_OF_PASSES, /* all the same, so their order cannot show */
    MESSAGES_AND_LATER, /* those, if any, and then others after the last pass */
    MESSAGES_IN_DOUBT,
} MessageOrder;

/* Takes the marks of `count` passes out of the driver's stderr, unless that is in doubt. */
MessageOrder pass_messages_unmark(GString *stream, unsigned count);
