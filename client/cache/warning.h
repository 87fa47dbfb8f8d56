/* Tells the user what a save or a restore did that they may not expect. Any thread may call it. */
#pragma once

#include <glib.h>

void warning_print(const char *format, ...) G_GNUC_PRINTF(1, 2);
