#include "server/http/bodies.h"

/* A few buffers go round, each with room for a client's batch. They spare those being written and hashed twice. */
#define BUFFERS 4
#define BUFFER_SIZE (7 * MIB)

struct Bodies {
    GAsyncQueue *spare; /* of GString */
};

Bodies *bodies_new(void)
{
    Bodies *bodies = g_new(Bodies, 1);
    bodies->spare = g_async_queue_new();
    for (int i = 0; i < BUFFERS; i++)
        g_async_queue_push(bodies->spare, g_string_sized_new(BUFFER_SIZE));
    return bodies;
}

void bodies_free(Bodies *bodies)
{
    for (GString *buffer; (buffer = g_async_queue_try_pop(bodies->spare));)
        g_string_free(buffer, true);
    g_async_queue_unref(bodies->spare);
    g_free(bodies);
}

static bool has_buffer(const Request *request)
{
    return request->body->allocated_len >= BUFFER_SIZE;
}

static void prepare(Bodies *bodies, Request *request)
{
    int64_t size = request->declared_size;
    if (size > 0 && size <= SMALL_BODY)
        g_string_truncate(g_string_set_size(request->body, (size_t)size), 0);
    /* What is PUT becomes a file anyway. */
    bool gains = size > SMALL_BODY && size <= BUFFER_SIZE && g_str_equal(request->message.method, "POST");
    GString *buffer = gains ? g_async_queue_try_pop(bodies->spare) : NULL;
    if (buffer) {
        g_string_free(request->body, true);
        request->body = buffer;
    }
}

static bool spool(Request *request, const char *data, size_t size, GError **error)
{
    if (!request->party)
        request->party = shares_party(request->namespace, request_blob_scope(request));
    request->spooled += (int64_t)size;
    evictor_count_arriving(request->storage->evictor, request->party, (int64_t)size);
    return temp_file_write(request->spool, data, size, error);
}

bool bodies_add(Bodies *bodies, Request *request, const char *data, size_t size, GError **error)
{
    if (!request->spool && request->body->len == 0)
        prepare(bodies, request);
    if (!request->spool && request->body->len + size > (has_buffer(request) ? BUFFER_SIZE : SMALL_BODY)) {
        request->spool = store_begin(request->storage->store, error);
        if (!request->spool || !spool(request, request->body->str, request->body->len, error))
            return false;
    }
    if (request->spool)
        return spool(request, data, size, error);
    g_string_append_len(request->body, data, (gssize)size);
    return true;
}

void bodies_release(Bodies *bodies, Request *request)
{
    g_clear_pointer(&request->spool, temp_file_free);
    if (request->party)
        evictor_count_arriving(request->storage->evictor, request->party, -request->spooled);
    g_free(request->party);
    if (has_buffer(request))
        g_async_queue_push(bodies->spare, g_string_truncate(request->body, 0));
    else
        g_string_free(request->body, true);
}
