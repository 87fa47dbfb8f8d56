/* The blobs that a job has shown itself to have: its source, the files in its workspace, what it has uploaded, and the
 * results of units that used nothing else. It gets no others, since knowing a digest proves nothing.
 *
 * Any thread may call any function except job_blobs_free().
 */
#pragma once

#include "common/content/digest_memo.h"
#include "common/observe/record.h"

typedef struct {
    const GPtrArray *listing; /* of TreeEntry: the job's source */
    /* Opens the regular file that the job sees at `path`, or returns -1. */
    int (*open)(const char *path, struct stat *status, const void *context);
    const void *context;
} JobFiles;

typedef struct JobBlobs JobBlobs;

/* Borrows `memo`, and what `files` points to. The caller owns the result. */
JobBlobs *job_blobs_new(const JobFiles *files, DigestMemo *memo);
void job_blobs_free(JobBlobs *blobs);

bool job_blobs_has(JobBlobs *blobs, const char *digest);
void job_blobs_add(JobBlobs *blobs, const char *digest);

/* Whether the job has that blob, perhaps at the entry's path. */
bool job_blobs_show(JobBlobs *blobs, const Seen *seen, const char *digest);
/* Whether the job has every input that the record's run read. */
bool job_blobs_cover(JobBlobs *blobs, const Record *record);

/* The job's file at the path of one of those, or NULL. The caller owns it. */
GBytes *job_blobs_read(const JobBlobs *blobs, const Seen *seen, int64_t limit);

/* The paths of those inputs at which the job has a file, whatever it holds. The caller owns them. */
GStrv job_blobs_paths_in(const JobBlobs *blobs, const Record *record);
