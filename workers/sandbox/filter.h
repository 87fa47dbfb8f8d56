/* Seccomp programs that allow every call for which they have no rule. */
#pragma once

#include <glib.h>
#include <seccomp.h>

scmp_filter_ctx filter_new(void);

/* Frees `filter`, and gives its program as the kernel takes it, or NULL. The caller owns it. */
GBytes *filter_finish(scmp_filter_ctx filter);

/* Every sandbox's program on a machine of `arch`, such as seccomp_arch_native(), or NULL. It refuses the calls that
 * reach past namespaces or past an observer, also to the 32-bit programs that such a machine runs. */
GBytes *filter_for_sandbox(uint32_t arch);
