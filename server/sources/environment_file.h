/* conda's environment.yml: the part of YAML that such files are written in. Any thread may call this. */
#pragma once

#include "common/base/text.h"

/* Adds to two text lists. Errors give `name` and the line. */
bool environment_file_read(GBytes *text, const char *name, GPtrArray *specs, GPtrArray *channels, GError **error);
