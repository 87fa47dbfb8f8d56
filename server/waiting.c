#include "server/waiting.h"

#include "server/db/workers.h"

json_t *waiting_describe(const Farm *farm, const json_t *action, GError **error)
{
    const char *selector = json_text(action, "selector");
    g_autoptr(json_t) offers = workers_offers(farm->db, json_text(action, "namespace"), error);
    json_each (offer, offers)
        if (g_str_equal(json_text(offer, "selector"), selector))
            return json_sprintf("a free slot on a worker with %s", selector);
    return offers ? json_sprintf("a worker with %s to connect", selector) : NULL;
}
