/* A conda package's files name the prefix that it was built in. This makes them name ENVIRONMENT_CONDA. */
#pragma once

#include "workers/environments/root_writer.h"

/* A binary keeps its length, and each string within it its start. Any thread may call this. */
bool relocation_apply(RootWriter *writer, const char *path, const char *placeholder, bool is_binary, GError **error);
