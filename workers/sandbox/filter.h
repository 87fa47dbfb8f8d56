/* Seccomp programs that allow every call for which they have no rule. */
#pragma once

#include <glib.h>
#include <seccomp.h>

scmp_filter_ctx filter_new(void);

/* Frees `filter`, and gives its program as the kernel takes it, or NULL. The caller owns it. */
GBytes *filter_finish(scmp_filter_ctx filter);
