/* A call of a compiler in a job; see common/project/wrapper.h. */
#pragma once

#include "common/base/text.h"

/* `argv` is the path by which the compiler was called, and the arguments. Gives the compiler's exit status. */
int wrapped_run(Words argv);
