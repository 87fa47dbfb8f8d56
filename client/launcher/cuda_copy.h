/* A small copy of the farm's CUDA toolkit, for a machine that has none: its headers, its small libraries, and stand-ins
 * for the large ones that serve for linking. CMake and clangd look for those where nvcc says that it lives. */
#pragma once

#include "client/launcher/launch.h"

/* Begins the scripts that stand for a farm's program. */
#define SHIM_SCRIPT_START "#!/bin/sh\n" ENVIRONMENT_TOOLCHAINS "="
/* Such a script, for a list of toolchains as that variable holds it. `choice` may be NULL. The caller owns it. */
GString *shim_script(const char *list, const char *choice, Words command);
/* Begins the line in which nvcc, when it is verbose, names its folder. */
#define CUDA_TOP_LINE "\n#$ TOP="

/* Where `messages` name a toolkit that is not on this machine, makes them name the copy, which it fetches if need be.
 */
bool cuda_copy_substitute(const Launch *launch, GString *messages, GError **error);
