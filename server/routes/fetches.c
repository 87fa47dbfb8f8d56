/* What a worker asks while its job clones or downloads, and how far the farm has got with that. */
#include "server/routes/routes.h"

#include "server/sources/answers.h"
#include "server/sources/upload_pack.h"
#include "server/sources/url.h"

Visit *begin_visit(const Request *request, GError **error)
{
    return visit_begin(request->services->access, request->namespace, request_parameter(request, "watch"), error);
}

/* The job that the worker asks for, with its `request`. */
static Action *find_job(const Request *request, GError **error)
{
    g_autoptr(Action) held =
        actions_find_lease(request->db, request->namespace, request_parameter(request, "lease"), error);
    if (held && g_strcmp0(held->kind, "job") != 0)
        return fail_null(error, FARM_ERROR_FORBIDDEN, "a worker may fetch only for a job whose lease it holds");
    return held ? actions_get_body(request->db, held->id, false, error) : NULL;
}

bool handle_fetch(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(Fetch) asked = fetch_decode(body, error);
    g_autoptr(Action) job = asked ? find_job(request, error) : NULL;
    g_autoptr(Visit) visit = job ? begin_visit(request, error) : NULL;
    if (!visit || (!answer_is_settled(visit, job->request, asked) && !actions_date(request->db, job, error)))
        return false;
    g_autoptr(Fetch) answer = answer_find(visit, job->request, asked, error);
    return answer && reply_json(request, MHD_HTTP_OK, shape_encode(&fetch_shape, answer));
}

bool handle_fetch_pack(Request *request, GError **error)
{
    g_autoptr(json_t) body = request_json(request, error);
    g_autoptr(PackRequest) asked = fetch_decode_pack_request(body, error);
    g_autofree char *normal = asked ? url_normalise(asked->seen->git, error) : NULL;
    if (normal && !g_str_equal(normal, asked->seen->git))
        return fail(error, FARM_ERROR_INVALID, "'git' must be as the farm gave it");
    g_autoptr(Action) job = normal ? find_job(request, error) : NULL;
    g_autoptr(Visit) visit = job ? begin_visit(request, error) : NULL;
    int64_t size;
    int fd = visit ? upload_pack(visit, asked, answer_is_dependency(job->request, asked->seen), &size, error) : -1;
    return fd >= 0 && reply_with(request, MHD_HTTP_OK, BYTES_TYPE, MHD_create_response_from_fd64((uint64_t)size, fd));
}

bool handle_fetch_progress(Request *request, GError **error G_GNUC_UNUSED)
{
    return reply_json(request, MHD_HTTP_OK,
                      access_progress(request->services->access, request->namespace, request->subject));
}
