#include "server/queue/waiting.h"

#include "server/queue/scheduler.h"
#include "server/slurm/slurm_capacity.h"

static void describe_need(GString *text, const json_t *lane)
{
    const json_t *need = json_object_get(lane, "need");
    g_autofree char *memory = g_format_size_full((uint64_t)json_int(need, "memory"), G_FORMAT_SIZE_IEC_UNITS);
    const char *selector = json_text(lane, "selector");
    if (scheduler_is_unplaced(lane))
        g_string_printf(text, "a worker for %s to connect", json_text(need, "target"));
    else if (json_int(lane, "lacking_since") && json_int(need, "memory"))
        g_string_printf(text, "a worker with %s and %s of memory to connect", selector, memory);
    else if (json_int(lane, "lacking_since"))
        g_string_printf(text, "a worker with %s to connect", selector);
    else if (json_int(need, "memory"))
        g_string_printf(text, "%s%s of free memory on a worker with %s",
                        json_text(lane, "held_by") ? "" : "a free slot and ", memory, selector);
    else
        g_string_printf(text, "%s on a worker with %s", json_text(lane, "held_by") ? "free memory" : "a free slot",
                        selector);
    if (json_int(lane, "testable"))
        g_string_append(text, " and the hardware for its test");
}

json_t *waiting_describe(const Farm *farm, const json_t *action, GError **error)
{
    g_autoptr(json_t) lane = lanes_get(farm->db, json_text(action, "lane_id"), error);
    if (!json_is_object(lane))
        return lane ? json_string("a worker") : NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    describe_need(text, lane);
    bool lacking = scheduler_is_unplaced(lane) || json_int(lane, "lacking_since");
    return !lacking || slurm_capacity_describe(farm->db, lane, text, error) ? json_string(text->str) : NULL;
}
