/* The latest record that a job on this worker was given for each compile, so that the next job need not ask the farm.
 * What it gives is only a guess, to be checked like any record. Any thread may call any function except
 * unit_memo_free().
 */
#pragma once

#include "common/content/digest.h"

typedef struct UnitMemo UnitMemo;

/* The caller owns the result. */
UnitMemo *unit_memo_new(void);
void unit_memo_free(UnitMemo *memo);

void unit_memo_put(UnitMemo *memo, const Digest *key, const Digest *record);
bool unit_memo_get(UnitMemo *memo, const Digest *key, Digest *record);
