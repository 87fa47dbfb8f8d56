/* What is counted and logged of routes whose handlers need not know of it. */
#include "server/routes/routes.h"

#include "server/activity/activity.h"
#include "server/http/journal.h"

#include <string.h>

static const char *tool_of(const Request *request)
{
    static const char *const tools[] = {"ccache", "sccache", "bazel", "gradle", NULL};
    strv_each (tool, tools)
        if (g_str_has_prefix(request->route->pattern + strlen("/cache/"), tool))
            return tool;
    g_assert_not_reached();
}

void note_cache_read(const Request *request)
{
    /* A tool asks with HEAD before it writes. */
    if (g_str_equal(request->message.method, "GET") &&
        (request->status == MHD_HTTP_OK || request->status == MHD_HTTP_NOT_FOUND))
        activity_note_cache(request->farm, request->namespace, tool_of(request), request->status == MHD_HTTP_OK);
}

void note_cache_write(const Request *request)
{
    if (!request->problem)
        journal_cache_change(request, g_str_equal(request->route->method, "DELETE"), tool_of(request),
                             json_text(request->key, "scope"), request->subject);
}

void note_unit_lookup(const Request *request)
{
    activity_note_compile(request->farm, request->key, request_parameter(request, "lineage"),
                          request_parameter(request, "place"), false);
}

void note_unit_submit(const Request *request)
{
    activity_note_compile(request->farm, request->key, json_text(request->json, "lineage"),
                          json_text(request->json, "place"), true);
}
