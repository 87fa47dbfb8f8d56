#include "server/http/journal.h"

#include "common/base/program.h"

#include <netdb.h>
#include <string.h>

#define MAX_PATH_SHOWN 600

void journal_init(Journal *journal)
{
    crypto_shorthash_keygen(journal->hash_key);
    journal->log_all = g_strcmp0(g_getenv("ACCELFARM_LOG_REQUESTS"), "all") == 0;
}

/* Random bytes would cost a system call, and a plain count would tell each namespace how busy the others are. */
void journal_name(Journal *journal, Request *request)
{
    unsigned long long count = journal->count++;
    uint8_t hash[crypto_shorthash_BYTES];
    crypto_shorthash(hash, (const uint8_t *)&count, sizeof count, journal->hash_key);
    sodium_bin2hex(request->id, sizeof request->id, hash, sizeof hash);
}

static json_t *describe_sender(const Request *request)
{
    const struct sockaddr *address =
        MHD_get_connection_info(request->connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
    char peer[NI_MAXHOST] = "";
    getnameinfo(address, sizeof(struct sockaddr_in6), peer, sizeof peer, NULL, 0, NI_NUMERICHOST);
    const Key *key = request->key;
    return json_pack("{ss ss ss* ss*}", "request_id", request->id, "peer", peer, "key", key ? key->name : NULL,
                     "namespace", key ? key->namespace : NULL);
}

void journal_note(const Journal *journal, const Request *request)
{
    const Route *route = request->route;
    int64_t time = g_get_monotonic_time() - request->arrived_at;
    bool could_wait = request->waiter.deadline > request->arrived_at;
    activity_note_request(request->services->activity, request->namespace ? request->namespace : DEFAULT_NAMESPACE,
                          route ? route->method : "other", route ? route->pattern : "other", request->status,
                          could_wait ? -1 : time);
    bool routine = !request_has_failed(request);
    if (routine && !journal->log_all)
        return;

    /* The query may hold a login link's secret, or a lease. */
    g_autofree char *start =
        g_strndup(request->message.target, MIN(strcspn(request->message.target, "?"), MAX_PATH_SHOWN));
    g_autofree char *path = text_printable(start);
    g_autofree char *method = text_printable(request->message.method);
    g_autofree char *message =
        g_strdup_printf("%.20s %s: %s", method, path,
                        request->problem ? request->problem->message : MHD_get_reason_phrase_for(request->status));
    json_t *fields = describe_sender(request);
    json_object_update_new(fields, json_pack("{ss ss si sI}", "method", method, "path", path, "status",
                                             (int)request->status, "microseconds", (json_int_t)time));
    program_log(!routine && request->status >= MHD_HTTP_INTERNAL_SERVER_ERROR ? "warning" : "info", message, fields);
}

void journal_audit(const Request *request, const char *action, json_t *details, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *deed = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *message = g_strdup_printf("%s '%s' %s", request->key->kind, request->key->name, deed);
    json_t *fields = describe_sender(request);
    json_object_update_new(fields, json_pack("{ss so*}", "action", action, "details", details));
    program_log("audit", message, fields);
}

void journal_cache_change(const Request *request, bool deleted, const char *tool, const char *scope, const char *key)
{
    if (deleted || request->role == ROLE_ADMIN)
        journal_audit(request, deleted ? "cache.delete" : "cache.put",
                      json_pack("{ss ss so}", "tool", tool, "scope", scope, "key", json_from_bytes(key)),
                      "%s the %s entry '%s' in the scope '%s'", deleted ? "deleted" : "wrote", tool, key, scope);
}
