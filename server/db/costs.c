#include "server/db/costs.h"

#include "common/base/bounds.h"

#include <string.h>

/* Less than this changes neither order nor admission, and is not worth a write. */
#define NOTABLE_TIME (G_TIME_SPAN_SECOND / 2)
#define NOTABLE_MEMORY (64 * MIB)

static const Shape cost_shape = SHAPE(Cost, "a unit's cost", MEMBERS(Cost, AS_NUMBER, microseconds, memory));

/* A new version of a compiler takes about what the old one did. */
static char *target_of(const char *selector)
{
    return g_strndup(selector, strcspn(selector, "/"));
}

Cost *costs_find(Db *db, const char *namespace, const char *selector, const char *lineage, const char *place,
                 GError **error)
{
    g_autofree char *target = target_of(selector);
    return db_one(db, error, &cost_shape,
                  "SELECT microseconds, memory FROM unit_costs WHERE namespace = $1 AND target = $2 AND lineage = $3"
                  " ORDER BY place = $4 DESC, noted_at DESC LIMIT 1",
                  TEXT(namespace), TEXT(target), TEXT(lineage), TEXT(place));
}

bool costs_note(Db *db, const Action *action, const Cost *cost, GError **error)
{
    if (cost->microseconds < NOTABLE_TIME && MAX(cost->memory, action->expected_memory) < NOTABLE_MEMORY)
        return true;
    g_autofree char *target = target_of(action->selector);
    return db_run(db, error,
                  "INSERT INTO unit_costs (namespace, target, lineage, place, microseconds, memory, noted_at)"
                  " VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (namespace, target, lineage, place)"
                  " DO UPDATE SET microseconds = $5, memory = $6, noted_at = $7",
                  TEXT(action->namespace), TEXT(target), TEXT(json_text(action->request, "lineage")),
                  TEXT(json_text(action->request, "place")), INT(cost->microseconds), INT(cost->memory),
                  INT(g_get_real_time()));
}

bool costs_forget(Db *db, int64_t noted_before, GError **error)
{
    return db_run(db, error, "DELETE FROM unit_costs WHERE noted_at < $1", INT(noted_before));
}
