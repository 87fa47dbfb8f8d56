#include "client/cache/crew.h"

#include <stdatomic.h>

#define MAX_THREADS 4

typedef struct {
    CrewTask *task;
    void *context;
    unsigned count;
    atomic_uint next;
} Crew;

unsigned crew_size(void)
{
    return MIN(g_get_num_processors(), MAX_THREADS);
}

/* Returns its error, if it met one. */
static void *work(void *data)
{
    Crew *crew = data;
    GError *error = NULL;
    for (unsigned index; (index = crew->next++) < crew->count;)
        if (!crew->task(index, crew->context, &error))
            crew->next = crew->count;
    return error;
}

bool crew_run(unsigned count, CrewTask *task, void *context, GError **error)
{
    Crew crew = {task, context, count};
    GThread *others[MAX_THREADS];
    unsigned size = MIN(count, crew_size());
    for (unsigned i = 1; i < size; i++)
        others[i] = g_thread_new("crew", work, &crew);
    g_autoptr(GError) first = work(&crew);
    for (unsigned i = 1; i < size; i++) {
        g_autoptr(GError) cause = g_thread_join(others[i]);
        if (!first)
            first = g_steal_pointer(&cause);
    }
    return !first || fail_with(error, &first);
}
