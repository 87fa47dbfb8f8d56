/* Shows several jobs at once: their logs as they come, and on a terminal one line of progress for each.
 *
 * Any thread may call any function except display_free(). A row belongs to the thread that follows its job.
 */
#pragma once

#include "common/base/error.h"

#include <stdio.h>

typedef struct Display Display;
typedef struct DisplayRow DisplayRow;

/* `folder` is as in log_text.h. Without `live`, a terminal too gets every line and no progress. Borrows its arguments.
 */
Display *display_new(FILE *stream, const char *folder, bool live);
void display_free(Display *display);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Display, display_free)

/* The display owns the row. */
DisplayRow *display_add_row(Display *display, const char *name);

/* Takes the log in pieces of any size. */
void display_log(DisplayRow *row, const char *data, size_t size);

typedef enum {
    DISPLAY_STATUS, /* what the job is doing */
    DISPLAY_NOTE,   /* a line that stays, beside the status */
    DISPLAY_END,    /* how it ended, which stays too */
} DisplayLine;

void display_say(DisplayRow *row, DisplayLine kind, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* Prints a last line that has no line break. */
void display_flush(DisplayRow *row);
