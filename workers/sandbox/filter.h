/* The seccomp program of every sandbox. */
#pragma once

#include <glib.h>
#include <seccomp.h>

/* For a machine of `arch`, such as seccomp_arch_native(), or NULL. It refuses the calls that
 * reach past namespaces or past an observer, also to the 32-bit programs that such a machine runs. */
GBytes *filter_for_sandbox(uint32_t arch);
