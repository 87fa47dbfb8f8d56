#include "workers/farm/task.h"

#include "common/base/bounds.h"

#define DEFAULT_SECONDS 3600
#define MAX_PROCESSES 1024

Limits task_limits(const Task *task, const char *memory, int64_t seconds)
{
    const Worker *worker = task->worker;
    MemoryClaim *claim = &task->lease->memory;
    /* A job must leave room for its units. */
    int64_t bytes = claim->is_job ? worker->memory / 2 : worker->memory;
    text_parse_size(memory ? memory : "", &bytes, NULL);
    return (Limits){seconds ? seconds : DEFAULT_SECONDS,
                    MIN(bytes, worker->memory),
                    MAX_PROCESSES,
                    MAX_LOG_SIZE,
                    worker->max_disk,
                    task->workspace,
                    claim};
}

json_t *task_failure(GError **cause, GError **error)
{
    if (!error_is(*cause, FARM_ERROR_INVALID) && !error_is(*cause, FARM_ERROR_TOO_LARGE))
        return fail_with_null(error, cause);
    return json_pack("{ss so}", "state", "failed", "message", json_from_bytes((*cause)->message));
}
