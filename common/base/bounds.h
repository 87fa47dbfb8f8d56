/* Limits that more than one program must agree on. docs/limits.md lists them for users. */
#pragma once

#include <stdint.h>

#define KIB INT64_C(1024)
#define MIB (1024 * KIB)
#define GIB (1024 * MIB)

#define MAX_BLOB_SIZE (64 * GIB)
#define MAX_BATCH_SIZE (16 * MIB)
#define MAX_BATCH_BLOBS 10000
#define MAX_DIRECTORY_SIZE (64 * MIB)
#define MAX_TREE_ENTRIES 2000000
#define MAX_TREE_NAME_BYTES (512 * MIB)
#define MAX_TREE_DEPTH 128
#define MAX_PATH_LENGTH 3072
#define MAX_MANIFEST_SIZE (512 * KIB)
#define MAX_ARTIFACTS 50000
#define MAX_LOG_SIZE (64 * MIB)
#define MAX_JOB_SECONDS 86400
