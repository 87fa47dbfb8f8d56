/* A job as the API shows it. */
#pragma once

#include "server/farm.h"

/* `row` is from db/jobs.h. The full view adds the manifest and the signed provenance. The caller owns the result. */
json_t *job_view(const Farm *farm, const json_t *row, bool full, GError **error);

/* A time from a row as RFC 3339 text, or JSON null where the row has none. The caller owns it. */
json_t *view_time(const json_t *row, const char *column);
