/* Takes chunks off the wire, and has other threads check them and write them to a stage meanwhile.
 *
 * It holds a bounded number of bytes, and makes its reader wait when the disk is slower than the link. An Intake
 * belongs to one thread.
 */
#pragma once

#include "client/cache/restore_files.h"
#include "common/content/batch.h"

typedef struct Intake Intake;

/* Borrows `stage`. */
Intake *intake_begin(RestoreFiles *stage);
/* The caller owns the result, and feeds it before intake_end(). */
BatchReader *intake_reader(Intake *intake);
/* Waits until each chunk that arrived whole is written, and frees `intake`. A damaged one is FARM_ERROR_CORRUPT. */
bool intake_end(Intake *intake, GError **error);
