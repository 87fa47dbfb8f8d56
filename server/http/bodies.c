#include "server/http/bodies.h"

/* A few buffers go round, each with room for a client's batch. They spare those being written and hashed twice. */
#define BUFFERS 4
#define BUFFER_SIZE (7 * MIB)

static void free_buffer(void *buffer)
{
    g_string_free(buffer, true);
}

GAsyncQueue *bodies_new_buffers(void)
{
    GAsyncQueue *buffers = g_async_queue_new_full(free_buffer);
    for (int i = 0; i < BUFFERS; i++)
        g_async_queue_push(buffers, g_string_sized_new(BUFFER_SIZE));
    return buffers;
}

static bool has_buffer(const Request *request)
{
    return request->body->allocated_len >= BUFFER_SIZE;
}

static void prepare(GAsyncQueue *buffers, Request *request)
{
    int64_t size = request->declared_size;
    if (size > 0 && size <= SMALL_BODY)
        g_string_truncate(g_string_set_size(request->body, (size_t)size), 0);
    /* What is PUT becomes a file anyway. */
    bool gains = size > SMALL_BODY && size <= BUFFER_SIZE && g_str_equal(request->message.method, "POST");
    GString *buffer = gains ? g_async_queue_try_pop(buffers) : NULL;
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

bool bodies_add(GAsyncQueue *buffers, Request *request, const char *data, size_t size, GError **error)
{
    if (!request->spool && request->body->len == 0)
        prepare(buffers, request);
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

void bodies_release(GAsyncQueue *buffers, Request *request)
{
    g_clear_pointer(&request->spool, temp_file_free);
    if (request->party)
        evictor_count_arriving(request->storage->evictor, request->party, -request->spooled);
    g_free(request->party);
    if (has_buffer(request))
        g_async_queue_push(buffers, g_string_truncate(request->body, 0));
    else
        g_string_free(request->body, true);
}
