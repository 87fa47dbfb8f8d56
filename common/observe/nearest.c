#include "common/observe/nearest.h"

#include <string.h>

static bool has_command_of(const Record *record, const Record *other)
{
    return record->command_length == other->command_length &&
           memcmp(record->command, other->command, record->command_length) == 0;
}

const Record *nearest_choose(const GPtrArray *records, const Record *now, json_t *report)
{
    const Record *nearest = NULL;
    size_t fewest = SIZE_MAX, runs = 0;
    list_each (const Record, record, records) {
        g_autoptr(json_t) reasons = records->len > 1 ? explain_miss(&(Miss){record, now}) : NULL;
        runs += has_command_of(record, now);
        if (json_array_size(reasons) < fewest) {
            fewest = json_array_size(reasons);
            nearest = record;
        }
    }
    if (nearest && has_command_of(nearest, now)) {
        json_object_set_new(report, "compared_with",
                            runs > 1 ? json_sprintf("the nearest of %zu earlier runs of this command", runs)
                                     : json_string("the earlier run of this command"));
        return nearest;
    }
    g_autoptr(UnitCommand) before = nearest ? record_command(nearest) : NULL,
                           after = nearest ? record_command(now) : NULL;
    /* With other contents in another folder, it shares only a name such as main.c. */
    if (!before || !after ||
        (!g_str_equal(before->directory, after->directory) && !digest_equal(&before->named, &after->named)))
        return NULL;
    g_autofree char *words = g_strconcat("the last run of a source of that name in ", before->directory, NULL);
    json_object_set_new(report, "compared_with", json_from_bytes(words));
    return nearest;
}
