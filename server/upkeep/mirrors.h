/* Bounds the git mirrors. A removed one is fetched again when it is next asked for. */
#pragma once

#include <stdint.h>

/* Removes those unused for `max_age`, and the least recently used of each namespace past its share of `max_size`.
 * One that a request may still be using stays. Times are in microseconds. */
void mirrors_trim(const char *folder, int64_t now, int64_t max_age, int64_t max_size);
