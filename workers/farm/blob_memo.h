/* The blob that last answered a question on this worker, so that the next job need not ask again: the record of a
 * compile, which is only a guess and is checked like any record, or the instruction set of a file. It may forget. Any
 * thread may call any function except blob_memo_free().
 */
#pragma once

#include "common/content/digest.h"

typedef struct BlobMemo BlobMemo;

/* The caller owns the result. */
BlobMemo *blob_memo_new(void);
void blob_memo_free(BlobMemo *memo);

void blob_memo_put(BlobMemo *memo, const Digest *key, const Digest *blob);
bool blob_memo_get(BlobMemo *memo, const Digest *key, Digest *blob);
