/* Notes how a launch went: in the user's counters, for the farm's and for `accelfarm why`, or inside a job with its
 * worker. */
#pragma once

#include "client/launcher/launch.h"
#include "common/observe/record.h"

/* In the cache folder: {"name", "directory", "time", "reasons", "compared_with"} of the last launch that was no hit. */
#define REPORT_LAST_MISS "last-miss.json"

/* `counter` is "local_hits" or "farm_hits", and `despite` another for a hit on its kin, or NULL. */
void report_hit(const Launch *launch, const char *counter, const char *despite, const Record *record);
/* For a record that did not serve. The nearest of those explains a miss. */
void report_tried(Launch *launch, const Record *record);
void report_run(const Launch *launch, const Record *earlier, const Record *record);

/* For a launch that the farm did not serve. */
typedef struct {
    const char *kind; /* the counter of its reason; NULL with no farm */
    const char *message;
    bool ran_locally;
    const Record *earlier, *record; /* the second is of an observed run here; both may be NULL */
} Trouble;
void report_trouble(const Launch *launch, const Trouble *trouble);

/* Whether the user has not lately been told of such a reason, and will be now. */
bool report_is_news(const Launch *launch, const char *kind);
