/* Bounds the memory that requests take together for what they parse: JSON, trees and lists of files.
 *
 * What a thread takes is its own until it gives all of it back. Any thread may call any function except
 * allowance_free().
 */
#pragma once

#include "server/farm.h"

/* The caller owns the result. */
Allowance *allowance_new(void);
void allowance_free(Allowance *allowance);

/* Waits a while for others to finish, and then fails with FARM_ERROR_UNREACHABLE. A thread that is alone gets any
 * amount, and small amounts are not counted. */
bool allowance_take(Allowance *allowance, int64_t bytes, GError **error);
/* Takes what parsing `text` will, or refuses it as too large. */
bool allowance_take_for_json(Allowance *allowance, GBytes *text, GError **error);
void allowance_give_back(Allowance *allowance);
