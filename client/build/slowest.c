#include "client/build/slowest.h"

#include "client/cli/cli.h"
#include "common/base/path.h"
#include "common/project/layout.h"

#include <string.h>

#define MAX_LISTED 10
/* Each daemon writes down its units once a second, so the last ones come after the job's end. */
#define SETTLE_MILLISECONDS 1500

static json_t *read_timeline(Api *api, const json_t *job, GError **error)
{
    g_autofree char *route = cli_route("/v1/jobs/%s/units", json_text(job, "id"));
    g_autoptr(json_t) timeline = api_json(api, "GET", route, NULL, error);
    int64_t age = json_int(timeline, "now") - json_int(timeline, "finished");
    if (!timeline || age < 0 || age >= SETTLE_MILLISECONDS || json_int(json_object_get(job, "units"), "compiled") == 0)
        return g_steal_pointer(&timeline);
    g_usleep((gulong)((SETTLE_MILLISECONDS - age) * G_TIME_SPAN_MILLISECOND));
    return api_json(api, "GET", route, NULL, error);
}

static int compare_times(const void *a, const void *b)
{
    const json_t *first = *(json_t *const *)a, *second = *(json_t *const *)b;
    int64_t longer = json_int(second, "milliseconds") - json_int(first, "milliseconds");
    return longer ? (longer > 0) - (longer < 0) : strcmp(json_text(first, "name"), json_text(second, "name"));
}

json_t *slowest_compiles(Api *api, const json_t *job, GError **error)
{
    g_autoptr(json_t) timeline = read_timeline(api, job, error);
    g_autoptr(json_t) by_name = json_object();
    g_autoptr(GPtrArray) compiles = g_ptr_array_new();
    json_each (unit, json_object_get(timeline, "units")) {
        const char *name = json_text(unit, "name");
        if (!name || json_flag(unit, "pass") || !json_int(unit, "finished"))
            continue;
        name = path_below(name, LAYOUT_SRC) ? path_below(name, LAYOUT_SRC) : name;
        const char *output = json_text_or(unit, "output", "");
        if (path_below(output, LAYOUT_BUILD) && !g_str_has_suffix(output, "/"))
            output = path_below(output, LAYOUT_BUILD);
        if (!json_object_get(by_name, name))
            json_object_set_new(by_name, name, json_object());
        json_t *by_output = json_object_get(by_name, name), *compile = json_object_get(by_output, output);
        if (!compile) {
            compile = json_pack("{ss ss}", "name", name, "output", output);
            json_object_set_new(by_output, output, compile);
            g_ptr_array_add(compiles, compile);
        }
        int64_t time = json_int(compile, "milliseconds") + json_int(unit, "finished") - json_int(unit, "started");
        json_object_set_new(compile, "milliseconds", json_integer(time));
        json_object_set_new(compile, "runs", json_integer(json_int(compile, "runs") + 1));
    }
    g_ptr_array_sort(compiles, compare_times);
    json_t *slowest = timeline ? json_array() : NULL;
    list_each (json_t, compile, compiles) {
        if (json_object_size(json_object_get(by_name, json_text(compile, "name"))) == 1)
            json_object_del(compile, "output");
        if (compile_index < MAX_LISTED)
            json_array_append(slowest, compile);
    }
    return slowest;
}
