#include "server/routes/routes.h"

#include "server/activity/charts.h"
#include "server/routes/status_view.h"
#include "server/upkeep/health.h"

/* Anyone may ask, so the cause goes only to the log. */
bool handle_health(Request *request, GError **error G_GNUC_UNUSED)
{
    bool good = health_is_good(request->farm->health);
    return reply_text(request, good ? MHD_HTTP_OK : MHD_HTTP_SERVICE_UNAVAILABLE, "text/plain",
                      g_strdup(good ? "ok\n" : "failing; see the daemon's log\n"));
}

bool handle_status(Request *request, GError **error)
{
    return reply_json(request, MHD_HTTP_OK, status_view(request->farm, request->namespace, error));
}

bool handle_history(Request *request, GError **error)
{
    const char *range = request_parameter(request, "range");
    return reply_json(
        request, MHD_HTTP_OK,
        charts_describe(request->farm->db, request->namespace, range ? range : "day", g_get_real_time(), error));
}
