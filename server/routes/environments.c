/* A namespace's environments, and the images that it pushes. */
#include "server/routes/routes.h"

#include "server/db/environments.h"
#include "server/routes/views.h"
#include "server/sources/pushed.h"

bool handle_image_push(Request *request, GError **error)
{
    g_autoptr(Visit) visit = begin_visit(request, error);
    int fd = visit ? request_body_file(request, error) : -1;
    return fd >= 0 && reply_json(request, MHD_HTTP_CREATED, pushed_import(visit, fd, error));
}

static json_t *list_holders(const json_t *workers, const json_t *offers, const char *id)
{
    json_t *names = json_array();
    json_each (offer, offers)
        json_each (worker,
                   json_has_word(json_object_get(json_object_get(offer, "toolchain"), "runs"), id) ? workers : NULL)
            if (g_str_equal(json_text(worker, "id"), json_text(offer, "worker_id")))
                json_array_append(names, json_object_get(worker, "name"));
    return names;
}

bool handle_environment_list(Request *request, GError **error)
{
    g_autoptr(json_t) rows = environments_list(request->db, request->namespace, error);
    g_autoptr(json_t) workers = rows ? workers_list(request->db, request->namespace, error) : NULL;
    g_autoptr(json_t) offers = workers ? workers_offers(request->db, request->namespace, error) : NULL;
    g_autoptr(json_t) reply = json_pack("{s[] s[]}", "environments", "images");
    json_each (row, rows) {
        const char *id = json_text(row, "id");
        bool is_image = g_str_has_prefix(id, "sha256:");
        json_t *view = json_object_get(row, "description");
        json_object_update_new(view, json_pack("{ss* sO so so*}", "digest", is_image ? NULL : id, "size",
                                               json_object_get(row, "size"), is_image ? "pushed" : "used",
                                               view_time(json_int(row, "used_at")), "workers",
                                               is_image ? NULL : list_holders(workers, offers, id)));
        json_array_append(json_object_get(reply, is_image ? "images" : "environments"), view);
    }
    return offers && reply_json(request, MHD_HTTP_OK, g_steal_pointer(&reply));
}
