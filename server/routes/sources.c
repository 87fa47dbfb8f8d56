#include "server/routes/routes.h"

#include "server/routes/submission.h"

bool handle_source_resolve(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    return body && reply_json(request, MHD_HTTP_OK, submission_survey(request->farm, request->namespace, body, error));
}
