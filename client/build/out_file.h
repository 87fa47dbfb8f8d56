/* The texts that the client itself writes into the output folder. */
#pragma once

#include "common/base/error.h"

/* Replaces the file at `path` within `folder` in one step, and makes the folders on the way. Follows no link. */
bool out_file_write(int folder, const char *path, const char *text, GError **error);
