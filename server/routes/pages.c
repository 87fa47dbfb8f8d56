#include "server/routes/routes.h"

#include "server/web/pages.h"

bool handle_page(Request *request, GError **error G_GNUC_UNUSED)
{
    return pages_reply_frame(request);
}

bool handle_asset(Request *request, GError **error)
{
    return pages_reply_asset(request, request->subject, error);
}
