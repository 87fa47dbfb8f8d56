/* Says what a queued action waits for. */
#include "server/queue/scheduler.h"

static void describe_need(GString *text, const Lane *lane)
{
    const Need *need = lane->need;
    g_autofree char *memory = g_format_size_full((uint64_t)need->memory, G_FORMAT_SIZE_IEC_UNITS);
    const char *selector = lane->selector;
    if (lane->need->target)
        g_string_printf(text, "a worker for %s to connect", need->target);
    else if (lane->lacking_since && need->memory)
        g_string_printf(text, "a worker with %s and %s of memory to connect", selector, memory);
    else if (lane->lacking_since)
        g_string_printf(text, "a worker with %s to connect", selector);
    else if (need->memory)
        g_string_printf(text, "%s%s of free memory on a worker with %s", lane->held_by ? "" : "a free slot and ",
                        memory, selector);
    else
        g_string_printf(text, "%s on a worker with %s", lane->held_by ? "free memory" : "a free slot", selector);
    if (lane->testable)
        g_string_append(text, " and the hardware for its test");
}

json_t *scheduler_describe_wait(const Queue *queue, const Action *action, GError **error)
{
    g_autoptr(Lane) lane = lanes_get(queue->db, action->lane_id, error);
    if (!lane || !lane->id)
        return lane ? json_string("a worker") : NULL;
    g_autoptr(GString) text = g_string_new(NULL);
    describe_need(text, lane);
    bool lacking = lane->need->target || lane->lacking_since;
    return !lacking || queue->provider->describe(queue->db, lane, text, error) ? json_from_bytes(text->str) : NULL;
}
