/* A job's signed result: an in-toto statement with a SLSA v1 predicate. The caller owns what is returned. */
#pragma once

#include "common/base/json.h"
#include "common/content/digest.h"

/* `job` is a succeeded job as the API shows it. */
json_t *provenance_statement(const json_t *job, const char *farm_key);

/* The statement's artifacts in the form of artifact.h, unchecked. */
json_t *provenance_artifacts(const json_t *statement);

/* These borrow: what was asked for ("source" and "manifest"), and what built it ("toolchain" and "worker"). */
const json_t *provenance_request(const json_t *statement);
const json_t *provenance_builder(const json_t *statement);
const char *provenance_job_id(const json_t *statement);
