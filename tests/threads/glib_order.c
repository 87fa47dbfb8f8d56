/* Tells ThreadSanitizer of the order that GLib's locks, queues and pools give. They are built on futexes, in a library
 * that it has not compiled, so it would take every one of them for a race. Linked into a program, these take the place
 * of GLib's functions. */
#include <dlfcn.h>
#include <glib.h>
#include <pthread.h>
#include <sanitizer/tsan_interface.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&(name)))dlsym(RTLD_NEXT, #name))

void g_mutex_lock(GMutex *mutex)
{
    REAL(g_mutex_lock)(mutex);
    __tsan_acquire(mutex);
}

void g_mutex_unlock(GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_mutex_unlock)(mutex);
}

void g_cond_wait(GCond *cond, GMutex *mutex)
{
    __tsan_release(mutex);
    REAL(g_cond_wait)(cond, mutex);
    __tsan_acquire(mutex);
}

gboolean g_cond_wait_until(GCond *cond, GMutex *mutex, gint64 end_time)
{
    __tsan_release(mutex);
    gboolean signalled = REAL(g_cond_wait_until)(cond, mutex, end_time);
    __tsan_acquire(mutex);
    return signalled;
}

void g_rec_mutex_init(GRecMutex *rec_mutex)
{
    rec_mutex->p = g_memdup2(&(pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP, sizeof(pthread_mutex_t));
}

void g_rec_mutex_lock(GRecMutex *rec_mutex)
{
    pthread_mutex_lock(rec_mutex->p);
}

gboolean g_rec_mutex_trylock(GRecMutex *rec_mutex)
{
    return pthread_mutex_trylock(rec_mutex->p) == 0;
}

void g_rec_mutex_unlock(GRecMutex *rec_mutex)
{
    pthread_mutex_unlock(rec_mutex->p);
}

void g_async_queue_push(GAsyncQueue *queue, void *data)
{
    __tsan_release(data);
    REAL(g_async_queue_push)(queue, data);
}

void g_async_queue_push_front(GAsyncQueue *queue, void *item)
{
    __tsan_release(item);
    REAL(g_async_queue_push_front)(queue, item);
}

void *g_async_queue_try_pop(GAsyncQueue *queue)
{
    void *data = REAL(g_async_queue_try_pop)(queue);
    if (data)
        __tsan_acquire(data);
    return data;
}

/* A pool's `user_data` becomes this, and its function run_task(). */
typedef struct {
    GFunc run;
    void *context;
} Pool;

/* The sanitizer holds a signal back until its thread makes a call that it knows, and GLib's waiting is none. */
void *g_async_queue_pop(GAsyncQueue *queue)
{
    void *data;
    while (!(data = g_async_queue_try_pop(queue)))
        usleep(10000);
    return data;
}

static void run_task(void *data, void *context)
{
    Pool *pool = context;
    __tsan_acquire(data);
    pool->run(data, pool->context);
    __tsan_release(pool);
}

GThreadPool *g_thread_pool_new(GFunc func, void *user_data, int max_threads, gboolean exclusive, GError **error)
{
    return REAL(g_thread_pool_new)(run_task, g_memdup2(&(Pool){func, user_data}, sizeof(Pool)), max_threads, exclusive,
                                   error);
}

gboolean g_thread_pool_push(GThreadPool *pool, void *data, GError **error)
{
    __tsan_release(data);
    return REAL(g_thread_pool_push)(pool, data, error);
}

void g_thread_pool_free(GThreadPool *pool, gboolean immediate, gboolean wait_)
{
    Pool *own = pool->user_data;
    REAL(g_thread_pool_free)(pool, immediate, wait_);
    __tsan_acquire(own);
    g_free(own);
}
