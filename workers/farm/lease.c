#include "workers/farm/lease.h"

#include "common/base/bounds.h"
#include "common/content/batch.h"

#define LEASE_WAIT_SECONDS 50
#define LOG_PER_BEAT (4 * MIB)
#define LOG_PER_LEASE (512 * KIB)

/* clang-format off */
static const Shape grant_shape = SHAPE(Grant, "a grant",
    MEMBER(Grant, lease, AS_TEXT, REQUIRED),
    MEMBER(Grant, toolchain, AS_TEXT),
    MEMBERS(Grant, AS_NUMBER, farm_slots, purged_at),
    MEMBER(Grant, no_cache, AS_FLAG),
    MEMBER(Grant, request, AS_JSON));
/* clang-format on */

/* A reply without a lease means that there is no work. */
static Lease *adopt(Leases *leases, const json_t *reply)
{
    Grant *grant = shape_decode(&grant_shape, reply, NULL);
    if (!grant)
        return NULL;
    Lease *lease = g_new(Lease, 1);
    *lease = (Lease){grant, latch_new(), .enclosed = g_string_new(NULL), leases, g_string_new(NULL)};
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&leases->lock);
    g_ptr_array_add(leases->held, lease);
    if (latch_is_set(leases->stop))
        latch_set(lease->lost);
    return lease;
}

Lease *lease_take(Leases *leases, Api *api, const char *kind, GError **error)
{
    g_autofree char *target = g_strdup_printf("%s/lease?kind=%s&wait=%d", leases->route, kind, LEASE_WAIT_SECONDS);
    g_autoptr(json_t) grant =
        blob_cache_receive(leases->blobs, api, &(ApiCall){"POST", target, .wait_seconds = LEASE_WAIT_SECONDS}, error);
    return adopt(leases, grant);
}

void lease_free(Lease *lease)
{
    Leases *leases = lease->all;
    g_mutex_lock(&leases->lock);
    g_ptr_array_remove_fast(leases->held, lease);
    leases->busy_at = g_get_monotonic_time();
    g_mutex_unlock(&leases->lock);
    if (latch_is_set(leases->drain))
        latch_set(leases->news);
    shape_unref(lease->grant);
    latch_free(lease->lost);
    g_string_free(lease->enclosed, true);
    g_string_free(lease->unsent, true);
    g_free(lease);
}

void lease_log(Lease *lease, const char *data, size_t size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&lease->all->lock);
    g_string_append_len(lease->unsent, data, (gssize)size);
    latch_set(lease->all->news);
}

bool lease_finish(Lease *lease, Api *api, const char *state, const char *message, const json_t *result, Lease **next,
                  GError **error)
{
    Leases *leases = lease->all;
    g_mutex_lock(&leases->lock);
    while (lease->unsent->len > 0 && !latch_is_set(lease->lost))
        g_cond_wait(&leases->progress, &leases->lock);
    lease->reporting = true;
    g_mutex_unlock(&leases->lock);

    bool wants_more = next && !latch_is_set(leases->drain) && !latch_is_set(lease->lost);
    g_autofree char *line = message ? text_printable(message) : NULL;
    g_autofree char *target = g_strconcat(leases->route, "/result", NULL);
    g_autoptr(json_t) body = json_pack("{ss ss ss* sO* sb}", "lease", lease->grant->lease, "state", state, "message",
                                       line, "result", result, "next", wants_more);
    g_autoptr(GBytes) whole = batch_join(body, result ? lease->enclosed : NULL);
    g_autoptr(json_t) reply =
        blob_cache_receive(leases->blobs, api, &(ApiCall){"POST", target, BATCH_MEDIA_TYPE, whole}, error);
    if (wants_more)
        *next = adopt(leases, reply);
    return reply;
}

json_t *leases_report(Leases *leases)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&leases->lock);
    json_t *reports = json_array();
    size_t room = LOG_PER_BEAT;
    list_each (Lease, lease, leases->held) {
        lease->sending = MIN(MIN(lease->unsent->len, LOG_PER_LEASE), room);
        g_autofree char *log = g_base64_encode((const uint8_t *)lease->unsent->str, lease->sending);
        json_array_append_new(reports, json_pack("{ss sI sI sI ss}", "lease", lease->grant->lease, "memory",
                                                 (json_int_t)lease->memory.bytes, "offset", (json_int_t)lease->sent,
                                                 "size", (json_int_t)lease->sending, "log", log));
        room -= lease->sending;
    }
    return reports;
}

void leases_note_reply(Leases *leases, const json_t *lost)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&leases->lock);
    list_each (Lease, lease, leases->held) {
        lease->sent += (int64_t)lease->sending;
        g_string_erase(lease->unsent, 0, (gssize)lease->sending);
        /* Its own result may be what ended it, and the reply to that may hold the next lease. */
        if (json_has_word(lost, lease->grant->lease) && !lease->reporting)
            latch_set(lease->lost);
        else if (lease->unsent->len > 0)
            latch_set(leases->news);
    }
    g_cond_broadcast(&leases->progress);
}

void leases_lose_all(Leases *leases)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&leases->lock);
    list_each (Lease, lease, leases->held)
        latch_set(lease->lost);
    g_cond_broadcast(&leases->progress);
}
