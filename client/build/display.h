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

/* What the job is doing. display_end() says how it ended, and that line stays. */
void display_status(DisplayRow *row, const char *format, ...) G_GNUC_PRINTF(2, 3);
void display_end(DisplayRow *row, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* A line about the job that stays, beside its status. */
void display_note(DisplayRow *row, const char *text);

/* Prints a last line that has no line break. */
void display_flush(DisplayRow *row);
