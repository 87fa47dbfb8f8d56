#include "server/scheduler.h"

#include "common/artifact.h"
#include "common/manifest.h"
#include "server/db/logs.h"
#include "server/db/units.h"
#include "server/db/workers.h"
#include "server/matching.h"
#include "server/storage.h"

#include <string.h>

#define MAX_ATTEMPTS 3
#define UNSERVED_MINUTES 15
/* A launcher asks about its unit every 2 s, and submits it again if it was cancelled. */
#define UNWATCHED_UNIT_TIME (6 * G_TIME_SPAN_SECOND)

static json_t *choose_toolchain(const Farm *farm, const NewJob *job, const json_t *settings, GError **error)
{
    g_autoptr(json_t) offers = workers_offers(farm->db, job->namespace, error);
    g_autoptr(GPtrArray) archs = manifest_archs(settings);
    Need need = {job->target, json_text(settings, "toolchain"), manifest_has_feature(settings, "sycl") ? "sycl" : NULL,
                 text_list_words(archs)};
    return offers ? matching_choose(offers, &need, error) : NULL;
}

/* A kept result from a toolchain that is still on offer, and whose blobs all exist; or JSON null. */
static json_t *find_result(const Farm *farm, const NewAction *action, const json_t *offers, GError **error)
{
    g_autoptr(json_t) results = results_find(farm->db, action->namespace, &action->request_key, error);
    json_each (row, results) {
        if (!matching_has_fingerprint(offers, json_text(row, "fingerprint")))
            continue;
        g_autoptr(GPtrArray) digests = artifacts_digests(json_object_get(json_object_get(row, "result"), "artifacts"));
        g_autoptr(GPtrArray) missing = storage_missing(farm, action->namespace, digests, error);
        if (!missing || missing->len == 0)
            return missing ? json_incref(row) : NULL;
    }
    return results ? json_null() : NULL;
}

static bool check_inputs(const Farm *farm, const char *namespace, const json_t *request, GError **error)
{
    Digest root;
    if (!json_digest(request, "tree", &root, error))
        return false;
    g_autoptr(GPtrArray) listing = storage_list_tree(farm, namespace, &root, error);
    g_autoptr(GPtrArray) histories = text_list_new();
    if (json_text(request, "history"))
        text_list_add_once(histories, json_text(request, "history"));
    json_each (dependency, json_object_get(request, "deps"))
        text_list_add_once(histories, json_text(dependency, "history"));
    return listing && storage_require(farm, namespace, histories, error);
}

json_t *scheduler_enqueue(const Farm *farm, const NewAction *action, const json_t *offers, bool merge, GError **error)
{
    g_autoptr(json_t) open = merge ? actions_find_open(farm->db, action, error) : json_array();
    json_each (other, open)
        if (g_str_equal(json_text(other, "state"), "queued") ||
            matching_has_fingerprint(offers, json_text(other, "fingerprint")))
            return json_incref(other);
    return open ? actions_add(farm->db, action, error) : NULL;
}

json_t *scheduler_submit_job(const Farm *farm, const NewJob *job, const json_t *request, bool use_cache, GError **error)
{
    g_autoptr(json_t) offers = choose_toolchain(farm, job, json_object_get(request, "settings"), error);
    if (!offers)
        return NULL;
    NewAction action = {job->namespace,
                        "job",
                        json_text(json_array_get(offers, 0), "selector"),
                        request,
                        json_canonical_digest(request),
                        .fresh = !use_cache};

    /* Checking a large tree takes long enough for an equal job to finish, so look before and after. */
    for (int look = 0; look < 2; look++) {
        g_autoptr(json_t) result = use_cache ? find_result(farm, &action, offers, error) : json_null();
        if (!json_is_null(result))
            return result ? jobs_add(farm->db, job, result, true, error) : NULL;
        if (look == 0 && !check_inputs(farm, job->namespace, request, error))
            return NULL;
    }

    g_autoptr(Transaction) transaction = db_begin(farm->db, error);
    g_autoptr(json_t) queued = transaction ? scheduler_enqueue(farm, &action, offers, use_cache, error) : NULL;
    g_autoptr(json_t) row = queued ? jobs_add(farm->db, job, queued, false, error) : NULL;
    return row && db_commit(transaction, error) ? g_steal_pointer(&row) : NULL;
}

bool scheduler_retry(const Farm *farm, const json_t *action, const char *reason, bool counted, GError **error)
{
    const char *id = json_text(action, "id"), *worker = json_text(action, "worker_name");
    g_message("action %s on worker %s: %s", id, worker, reason);
    if (counted && json_int(action, "attempts") >= MAX_ATTEMPTS) {
        g_autofree char *message = g_strdup_printf("the farm gave up after %d attempts; in the last, on worker %s, %s",
                                                   MAX_ATTEMPTS, worker, reason);
        return actions_finish(farm->db, id, "error", message, NULL, error);
    }
    g_autofree char *note = g_strdup_printf("\naccelfarm: on worker %s, %s; starting again\n", worker, reason);
    return logs_append(farm->db, id, note, strlen(note), error) && actions_requeue(farm->db, action, counted, error);
}

bool scheduler_release_worker(const Farm *farm, const char *worker, const char *reason, bool counted, GError **error)
{
    g_autoptr(json_t) actions = actions_running_on(farm->db, worker, error);
    json_each (action, actions)
        if (!scheduler_retry(farm, action, reason, counted, error))
            return false;
    return actions;
}

bool scheduler_cancel_job(const Farm *farm, const json_t *job, const char *reason, GError **error)
{
    bool last;
    return jobs_cancel(farm->db, job, reason, &last, error) &&
           (!last || actions_finish(farm->db, json_text(job, "action_id"), "cancelled", reason, NULL, error));
}

static bool end_overdue(const Farm *farm, const json_t *action, GError **error)
{
    if (g_str_equal(json_text(action, "state"), "running"))
        return scheduler_retry(farm, action, "the worker stopped answering", true, error);
    g_autofree char *message =
        g_strdup_printf("no worker has offered %s for %d minutes", json_text(action, "selector"), UNSERVED_MINUTES);
    return actions_finish(farm->db, json_text(action, "id"), "error", message, NULL, error);
}

static bool sweep_units(const Farm *farm, int64_t now, GError **error)
{
    g_autoptr(json_t) units = units_abandoned(farm->db, now - UNWATCHED_UNIT_TIME, error);
    json_each (unit, units)
        if (!actions_finish(farm->db, json_text(unit, "id"), "cancelled", "nobody was waiting for it", NULL, error))
            return false;
    return units && units_forget(farm->db, now - 10 * G_TIME_SPAN_MINUTE, error);
}

bool scheduler_sweep(const Farm *farm, int64_t now, GError **error)
{
    g_autoptr(Transaction) transaction = db_begin(farm->db, error);
    g_autoptr(json_t) jobs = transaction ? jobs_abandoned(farm->db, now, error) : NULL;
    json_each (job, jobs)
        if (!scheduler_cancel_job(farm, job, "the client that was waiting for it went away", error))
            return false;
    g_autoptr(json_t) actions =
        jobs ? actions_overdue(farm->db, now, now - UNSERVED_MINUTES * G_TIME_SPAN_MINUTE, error) : NULL;
    json_each (action, actions)
        if (!end_overdue(farm, action, error))
            return false;
    return actions && sweep_units(farm, now, error) && workers_forget(farm->db, now - G_TIME_SPAN_HOUR, error) &&
           db_commit(transaction, error);
}

bool scheduler_resume(const Farm *farm, GError **error)
{
    return actions_forgive(farm->db, error) && jobs_forgive(farm->db, error);
}
