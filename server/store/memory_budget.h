/* Bounds the memory that requests take together for what they parse: JSON, trees and lists of files.
 *
 * What a thread takes is its own until it gives all of it back. Any thread may call any function except
 * memory_budget_free().
 */
#pragma once

#include "common/base/text.h"

typedef struct MemoryBudget MemoryBudget;

/* The caller owns the result. */
MemoryBudget *memory_budget_new(void);
void memory_budget_free(MemoryBudget *budget);

/* Waits a while for others to finish, and then fails with FARM_ERROR_UNREACHABLE. A thread that is alone gets any
 * amount, and small amounts are not counted. */
bool memory_budget_take(MemoryBudget *budget, int64_t bytes, GError **error);
/* Takes what parsing `text` will, or refuses it as too large. */
bool memory_budget_take_for_json(MemoryBudget *budget, GBytes *text, GError **error);
void memory_budget_give_back(MemoryBudget *budget);
