/* Builds one source tree for one target, on the thread of the slot that took the job.
 *
 * The worker checks the tree out, lets the recipe and the target write a script and its helpers, runs that script in
 * one sandbox, and collects the outputs. A FARM_ERROR_INVALID on the way is the project's fault, and fails the job.
 */
#pragma once

#include "workers/job/job.h"

/* The Executor for jobs. It calls the rest, in this order. The caller owns what they return. */
json_t *job_execute(const Task *task, GError **error);

/* Downloads what the worker lacks, fills the workspace's "src" with fixed times, and sets the job's listing. */
bool checkout_tree(Job *job, GError **error);

/* Sets the farm's variables, then the target's, then the manifest's. Writes the compiler wrappers. */
bool environment_set_up(Job *job, GError **error);
void environment_apply(const Job *job, Sandbox *sandbox);

/* Writes the one script that the sandbox runs: git repositories, `prepare`, the recipe, `steps` and `test`. */
bool script_write(Job *job, GError **error);
/* After the run: the stage that the script reached. */
char *script_last_stage(const Job *job);

/* Uploads the outputs and the reports, and lists them in `result` as in artifact.h, with "tests" as in junit.h and
 * "compile_commands". The job wrote these folders, so nothing in them is trusted. Where the outputs are at fault, it
 * fails and still lists the reports. */
bool outputs_collect(const Job *job, json_t *result, GError **error);
/* Likewise for what a job returns although it failed in `stage`: its reports, and after a test its outputs too. */
void outputs_salvage(const Job *job, const char *stage, json_t *result);

/* Whether the artifacts' code is for the machine and the GPUs that were asked for. */
bool verify_artifacts(const Job *job, const json_t *artifacts, GError **error);
