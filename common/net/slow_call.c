#include "common/net/slow_call.h"

#include "common/base/git_program.h"

#include <string.h>

#define BUSY_ATTEMPTS 300
#define BUSY_PAUSE_MS 2000
#define FIRST_WORD_MS 1500
#define NEXT_WORD_MS 5000

typedef struct {
    const Config *config;
    const char *name; /* by which the farm knows the call */
    const Narrator *narrator;
    Latch *done;
} Watch;

static char *describe(const json_t *progress, int64_t seconds)
{
    int64_t bytes = json_int(progress, "bytes");
    g_autofree char *size = g_format_size_full((uint64_t)bytes, G_FORMAT_SIZE_IEC_UNITS);
    g_autofree char *address = text_printable(json_text_or(progress, "address", ""));
    if (!*address)
        return g_strdup_printf("waiting for the farm (%d s)", (int)seconds);
    return g_strdup_printf("the farm is fetching %s (%s%s%d s)", address, bytes ? size : "", bytes ? ", " : "",
                           (int)seconds);
}

static void *narrate(void *data)
{
    const Watch *watch = data;
    int64_t began_at = g_get_monotonic_time();
    g_autoptr(Api) api = NULL;
    g_autofree char *target = g_strconcat("/v1/fetches/", watch->name, NULL);
    for (int pause = FIRST_WORD_MS; !latch_wait(watch->done, pause); pause = NEXT_WORD_MS) {
        api = api ? api : api_new(watch->config, watch->done);
        g_autoptr(json_t) progress = api_json(api, "GET", target, NULL, NULL);
        g_autofree char *text = describe(progress, (g_get_monotonic_time() - began_at) / G_USEC_PER_SEC);
        if (progress)
            watch->narrator->say(text, watch->narrator->context);
    }
    return NULL;
}

static GBytes *call_until_admitted(Api *api, const ApiCall *call, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GError) cause = NULL;
        GBytes *reply = api_call(api, call, &cause);
        if (reply)
            return reply;
        if (attempt == BUSY_ATTEMPTS || !error_is(cause, FARM_ERROR_CONFLICT))
            return fail_with_null(error, &cause);
        latch_wait(api_cancel(api), BUSY_PAUSE_MS);
    }
}

GBytes *slow_call(Api *api, const ApiCall *call, const json_t *body, const Narrator *narrator, GError **error)
{
    g_autofree char *name = text_random_hex(8);
    g_autofree char *target =
        g_strdup_printf("%s%cwatch=%s", call->target, strchr(call->target, '?') ? '&' : '?', name);
    char *text = json_canonical(body);
    g_autoptr(GBytes) bytes = g_bytes_new_take(text, strlen(text));
    ApiCall post = {"POST", target, "application/json", bytes, .sink = call->sink, call->context, MAX_GIT_SECONDS};
    Watch watch = {api_config(api), name, narrator, latch_new()};
    GThread *thread = g_thread_new("narrator", narrate, &watch);
    GBytes *reply = call_until_admitted(api, &post, error);
    latch_set(watch.done);
    g_thread_join(thread);
    latch_free(watch.done);
    return reply;
}

json_t *slow_call_json(Api *api, const char *target, const json_t *body, const Narrator *narrator, GError **error)
{
    g_autoptr(GBytes) reply = slow_call(api, &(ApiCall){.target = target}, body, narrator, error);
    return api_parse_reply(reply, target, error);
}
