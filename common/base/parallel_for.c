#include "common/base/parallel_for.h"

#include <stdatomic.h>

#define MAX_THREADS 4

typedef struct {
    ParallelTask *task;
    void *context;
    unsigned count;
    atomic_uint next;
} Loop;

unsigned parallel_for_threads(void)
{
    return MIN(g_get_num_processors(), MAX_THREADS);
}

/* Returns its error, if it met one. */
static void *work(void *data)
{
    Loop *loop = data;
    GError *error = NULL;
    for (unsigned index; (index = loop->next++) < loop->count;)
        if (!loop->task(index, loop->context, &error))
            loop->next = loop->count;
    return error;
}

bool parallel_for(unsigned count, unsigned threads, ParallelTask *task, void *context, GError **error)
{
    Loop loop = {task, context, count};
    GThread *others[MAX_THREADS];
    unsigned size = MIN(count, MIN(threads, MAX_THREADS));
    for (unsigned i = 1; i < size; i++)
        others[i] = g_thread_new("loop", work, &loop);
    g_autoptr(GError) first = work(&loop);
    for (unsigned i = 1; i < size; i++) {
        g_autoptr(GError) cause = g_thread_join(others[i]);
        if (!first)
            first = g_steal_pointer(&cause);
    }
    return !first || fail_with(error, &first);
}
