/* Jobs and times as the API shows them. Any thread may call these. The caller owns what is returned. */
#pragma once

#include "server/http/request.h"

typedef enum {
    VIEW_BRIEF,  /* costs the same for a job of any size */
    VIEW_LISTED, /* adds the result */
    VIEW_FULL,   /* adds the manifest, the misses and the signed provenance */
} ViewDetail;

json_t *job_view(const Services *services, const Job *job, ViewDetail detail, GError **error);

/* Where users reach `target`, which starts with a slash.  */
json_t *view_url(const Services *services, const char *target);

/* RFC 3339 text, or JSON null for 0.  */
json_t *view_time(int64_t time);
