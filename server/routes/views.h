/* A job as the API shows it. */
#pragma once

#include "server/farm.h"

typedef enum {
    VIEW_BRIEF,  /* costs the same for a job of any size */
    VIEW_LISTED, /* adds the result */
    VIEW_FULL,   /* adds the manifest, the misses and the signed provenance */
} ViewDetail;

/* `row` is from db/jobs.h. The caller owns the result. */
json_t *job_view(const Farm *farm, const json_t *row, ViewDetail detail, GError **error);

/* Where users reach `target`, which starts with a slash. The caller owns it. */
json_t *view_url(const Farm *farm, const char *target);

/* A time from a row as RFC 3339 text, or JSON null where the row has none. The caller owns it. */
json_t *view_time(const json_t *row, const char *column);
