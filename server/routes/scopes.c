#include "server/routes/routes.h"

#include "server/db/cache.h"
#include "server/routes/views.h"

#define ENTRIES_PER_PAGE 100

static bool may_read(const Request *request, const char *scope)
{
    return request->role == ROLE_ADMIN || g_strv_contains(WORDS(MAIN_SCOPE, request_cache_user(request).scope), scope);
}

bool handle_scope_list(Request *request, GError **error)
{
    g_autoptr(json_t) rows =
        activity_sum(request->services->activity, scopes_totals, "entries", request->namespace, error);
    g_autoptr(json_t) scopes = json_array();
    json_each (row, rows) {
        if (!may_read(request, json_text(row, "scope")))
            continue;
        json_object_set_new(row, "saved", view_time(json_int(row, "created_at")));
        json_object_del(row, "created_at");
        json_array_append(scopes, row);
    }
    return rows && reply_json(request, MHD_HTTP_OK, json_pack("{sO}", "scopes", scopes));
}

static json_t *view_entries(const json_t *rows)
{
    json_t *entries = json_array();
    json_each (row, rows)
        if (row_index < ENTRIES_PER_PAGE)
            json_array_append_new(entries,
                                  json_pack("{so ss ss sI ss so}", "key", json_from_bytes(json_text(row, "key")),
                                            "scope", json_text(row, "scope"), "tool", json_text(row, "tool"), "size",
                                            (json_int_t)json_int(row, "size"), "saved_by", json_text(row, "key_name"),
                                            "saved", view_time(json_int(row, "created_at"))));
    return entries;
}

bool handle_scope_search(Request *request, GError **error)
{
    EntrySearch search = {request->namespace, request_parameter(request, "text"), request_parameter(request, "scope"),
                          request_parameter(request, "tool"),
                          request->role == ROLE_ADMIN ? NULL : request_cache_user(request).scope};
    if (!search.text || !*search.text)
        return fail(error, FARM_ERROR_INVALID, "name the 'text' that a key must hold");
    g_autoptr(json_t) rows = scopes_search(request->db, &search, ENTRIES_PER_PAGE + 1, error);
    return rows && reply_json(request, MHD_HTTP_OK,
                              json_pack("{so sb}", "entries", view_entries(rows), "truncated",
                                        json_array_size(rows) > ENTRIES_PER_PAGE));
}

bool handle_scope_get(Request *request, GError **error)
{
    const char *prefix = request_parameter(request, "prefix"), *after = request_parameter(request, "after");
    EntryFilter filter = {request->namespace, request_parameter(request, "scope"), request_parameter(request, "tool"),
                          prefix ? prefix : "", after ? after : ""};
    if (!filter.scope || !filter.tool)
        return fail(error, FARM_ERROR_INVALID, "name a 'scope' and a 'tool'");
    if (!may_read(request, filter.scope))
        return fail(error, FARM_ERROR_FORBIDDEN, "only an admin can read outside its own scope and '" MAIN_SCOPE "'");
    g_autoptr(json_t) rows = scopes_entries(request->db, &filter, ENTRIES_PER_PAGE + 1, error);
    g_autoptr(json_t) entries = view_entries(rows);
    const json_t *last =
        json_array_size(rows) > ENTRIES_PER_PAGE ? json_array_get(entries, ENTRIES_PER_PAGE - 1) : NULL;
    return rows &&
           reply_json(request, MHD_HTTP_OK, json_pack("{sO ss*}", "entries", entries, "next", json_text(last, "key")));
}
