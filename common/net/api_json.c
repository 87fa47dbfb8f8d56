#include "common/net/api.h"

#include <string.h>

json_t *api_json(Api *api, const char *method, const char *target, const json_t *body, GError **error)
{
    return api_json_waiting(api, method, target, body, 0, error);
}

json_t *api_json_waiting(Api *api, const char *method, const char *target, const json_t *body, int wait_seconds,
                         GError **error)
{
    char *text = body ? json_canonical(body) : NULL;
    g_autoptr(GBytes) bytes = text ? g_bytes_new_take(text, strlen(text)) : NULL;
    ApiCall call = {method, target, body ? "application/json" : NULL, bytes, .wait_seconds = wait_seconds};
    g_autoptr(GBytes) reply = api_call(api, &call, error);
    return api_parse_reply(reply, target, error);
}

json_t *api_parse_reply(GBytes *reply, const char *target, GError **error)
{
    json_t *value = reply ? json_parse_bytes(reply, "reply", NULL) : NULL;
    if (reply && !value)
        fail(error, FARM_ERROR_SYSTEM, "the reply to %s is not JSON; check that the address is a farm's", target);
    return value;
}
