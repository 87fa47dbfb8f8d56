/* Takes chunks off the wire, and has other threads check them and write them into the restore's files meanwhile.
 *
 * It holds a bounded number of bytes, and makes its reader wait when the disk is slower than the link. A ChunkWriter
 * belongs to one thread.
 */
#pragma once

#include "client/cache/restore_files.h"
#include "common/content/batch.h"

typedef struct ChunkWriter ChunkWriter;

/* Borrows `files`. */
ChunkWriter *chunk_writer_begin(RestoreFiles *files);
/* The caller owns the result, and feeds it before chunk_writer_end(). */
BatchReader *chunk_writer_reader(ChunkWriter *writer);
/* Waits until each chunk that arrived whole is written, and frees `writer`. A damaged one is FARM_ERROR_CORRUPT. */
bool chunk_writer_end(ChunkWriter *writer, GError **error);
