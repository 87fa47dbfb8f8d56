/* Turns the body of POST /v1/jobs into a job: checks it, finds its source and manifest, and hands it to the scheduler.
 */
#pragma once

#include "server/farm.h"

/* `key` is the caller's row. Gives the job's row, which the caller owns. It may block. */
json_t *submission_accept(const Farm *farm, const json_t *key, const json_t *body, GError **error);

/* Answers POST /v1/sources with what a client needs to plan jobs: the resolved "source", its "manifest" in normal form,
 * and the "recipe" and "targets" of survey.h. The caller owns the result. It may block. */
json_t *submission_survey(const Farm *farm, const char *namespace, const json_t *body, GError **error);
