/* A call of a job's $CC, $CXX or their kin; see common/project/wrapper.h. */
#pragma once

#include "common/base/text.h"

/* `argv` is the wrapper's path and the call's arguments. Gives the compiler's exit status. */
int wrapped_run(Words argv);
