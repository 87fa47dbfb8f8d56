#include "workers/session_state.h"

#define LEASE_WAIT_SECONDS 50

static Lease *adopt(Session *session, json_t *grant)
{
    if (!json_text(grant, "lease"))
        return NULL;
    Lease *lease = g_new(Lease, 1);
    *lease = (Lease){json_incref(grant), latch_new(), session, g_string_new(NULL)};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&session->lock);
    g_hash_table_insert(session->leases, (char *)json_text(grant, "lease"), lease);
    if (latch_is_set(session->settings.stop))
        latch_set(lease->lost);
    return lease;
}

Lease *lease_take(Session *session, Api *api, const char *kind, GError **error)
{
    g_autofree char *target = g_strdup_printf("%s/lease?kind=%s&wait=%d", session->route, kind, LEASE_WAIT_SECONDS);
    g_autoptr(json_t) grant = api_json_waiting(api, "POST", target, NULL, LEASE_WAIT_SECONDS, error);
    return adopt(session, grant);
}

void lease_free(Lease *lease)
{
    Session *session = lease->session;
    g_mutex_lock(&session->lock);
    g_hash_table_remove(session->leases, json_text(lease->grant, "lease"));
    session->busy_at = g_get_monotonic_time();
    g_mutex_unlock(&session->lock);
    if (latch_is_set(session->settings.drain))
        latch_set(session->settings.news);
    json_decref(lease->grant);
    latch_free(lease->lost);
    g_string_free(lease->unsent, true);
    g_free(lease);
}

void lease_log(Lease *lease, const char *data, size_t size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lease->session->lock);
    g_string_append_len(lease->unsent, data, (gssize)size);
    latch_set(lease->session->settings.news);
}

bool lease_finish(Lease *lease, Api *api, const char *state, const char *message, const json_t *result, Lease **next,
                  GError **error)
{
    Session *session = lease->session;
    g_mutex_lock(&session->lock);
    while (lease->unsent->len > 0 && !latch_is_set(lease->lost))
        g_cond_wait(&session->progress, &session->lock);
    lease->reporting = true;
    g_mutex_unlock(&session->lock);

    bool wants_more = next && !latch_is_set(session->settings.drain) && !latch_is_set(lease->lost);
    g_autofree char *line = message ? text_printable(message) : NULL;
    g_autofree char *target = g_strconcat(session->route, "/result", NULL);
    g_autoptr(json_t) body = json_pack("{ss ss ss* sO* sb}", "lease", json_text(lease->grant, "lease"), "state", state,
                                       "message", line, "result", result, "next", wants_more);
    g_autoptr(json_t) reply = api_json(api, "POST", target, body, error);
    if (wants_more)
        *next = adopt(session, reply);
    return reply;
}
