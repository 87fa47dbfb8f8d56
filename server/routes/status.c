#include "server/routes/routes.h"

#include "server/activity/charts.h"
#include "server/status_view.h"

bool handle_health(Request *request, GError **error G_GNUC_UNUSED)
{
    return reply_bytes(request, MHD_HTTP_OK, "text/plain", g_bytes_new_static("ok\n", 3));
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
