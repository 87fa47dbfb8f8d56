/* What Fortran source says of other files. Any thread may call this. */
#pragma once

#include "common/base/text.h"

/* Adds to three text lists the files that Fortran source names: the modules that it needs, those that it may write, and
 * what it includes. It takes every branch of the preprocessor's. */
void fortran_scan(GBytes *text, GPtrArray *needed, GPtrArray *written, GPtrArray *included);
