/* The code within a Python wheel, which is a zip file. Any thread may call these. */
#pragma once

#include "workers/summary/span.h"

bool wheel_is_named(const char *path);

/* Both are only lent. */
typedef void (*WheelVisit)(const char *name, Span contents, void *context);

/* Calls `visit` for each file of code in it. The bytes are untrusted: it ends early, perhaps with part of a member,
 * once it has unpacked far more than a real wheel of that size would hold. */
void wheel_each_member(Span wheel, WheelVisit visit, void *context);
