#include "server/activity.h"

#define U G_GNUC_UNUSED
Activity *activity_new(void)
{
    return g_malloc(1);
}
void activity_free(Activity *activity)
{
    g_free(activity);
}
bool activity_tend(const Farm *farm U, int64_t now U, GError **error U)
{
    return true;
}
void activity_note_report(const Farm *farm U, const json_t *action U, const json_t *report U)
{
}
void activity_note_job(const Farm *farm U, const json_t *job U)
{
}
void activity_note_lookup(const Farm *farm U, const char *namespace U, const json_t *parent U, const json_t *rows U)
{
}
