/* Turns a run's accesses into its observation, by following each path through its file system as the kernel would.
 *
 * A path is an input unless the run first created or truncated it. A Trace belongs to one thread at a time.
 */
#pragma once

#include "common/observe/observer.h"
#include "common/observe/record.h"
#include "common/observe/unit_fs.h"

typedef struct Trace Trace;

/* Borrows its arguments. `search_path` and `tmp` are the run's PATH and its private TMPDIR. The caller owns the result.
 */
Trace *trace_new(UnitFs *fs, const UnitCommand *command, const char *search_path, const char *tmp);
void trace_free(Trace *trace);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Trace, trace_free)

/* For observer_start(), with the trace as its context. */
void trace_note(const Access *access, void *data);

/* Call once, after the run. `timed` says that the inputs' times have shown, whatever the command says. An array of Seen
 * that borrows from the trace; the caller owns the array. */
GArray *trace_observation(Trace *trace, bool timed);

/* Whether what another run saw, an array of Seen, is true of this one's files, times apart. Paths below `except` do not
 * count. If so, this run has used all of that too. */
bool trace_adopt(Trace *trace, const GArray *seen, const char *except);

typedef struct {
    bool has_gaps;     /* it may have used something that the observation lacks */
    bool has_appended; /* to a file that others may be adding to, so its result cannot be kept either */
    bool read_random;
    bool ran_own; /* it ran a program that it had made */
} TraceFindings;

const TraceFindings *trace_findings(const Trace *trace);

/* The files that it ran, or with `libraries` those that it loaded: an array of Node, which the caller owns. What the
 * run had made itself is not among them. */
GPtrArray *trace_code(const Trace *trace, bool libraries);
/* Sets a result's `programs` and `climbed`. */
void trace_describe(const Trace *trace, UnitResult *result);
/* In a live file system: whether all that it used and did not replace is still as it was found; and the paths outside
 * its TMPDIR at which it made, replaced or removed something, as a sorted text list that the caller owns. */
bool trace_is_steady(const Trace *trace);
GPtrArray *trace_changes(const Trace *trace);
/* Says that /tmp is a link to UNIT_TMP. */
void trace_note_private_tmp(Trace *trace);
bool trace_wrote(const Trace *trace, const char *path);
/* Whether the file that was at a path has lost that name, and so was not written in place. */
bool trace_unlinked(const Trace *trace, const char *path);
