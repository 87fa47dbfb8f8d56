#include "common/net/reply.h"

#include "common/base/bounds.h"
#include "common/content/batch.h"

#include <string.h>

#define MAX_HEAD_SIZE (16 * MIB)
#define MAX_ATTEMPTS 3

/* clang-format off */
static const Shape vouched_shape = SHAPE(Vouched, "a record's entry",
    MEMBER(Vouched, record, AS_DIGEST, REQUIRED),
    MEMBER(Vouched, signature, AS_TEXT));

const Shape unit_reply_shape = SHAPE(UnitReply, "the farm's reply",
    MEMBERS(UnitReply, AS_TEXT, id, state, message),
    MEMBER(UnitReply, slots, AS_NUMBER),
    MEMBER(UnitReply, records, AS_LIST, .shape = &vouched_shape),
    MEMBER(UnitReply, kin, AS_LIST, .shape = &vouched_shape),
    MEMBER(UnitReply, earlier, AS_STRUCT, .shape = &vouched_shape),
    MEMBER(UnitReply, hints, AS_WORDS),
    {"stdout", offsetof(UnitReply, streams[0]), AS_TEXT},
    {"stderr", offsetof(UnitReply, streams[1]), AS_TEXT},
    {"fresh", offsetof(UnitReply, no_cache), AS_FLAG});
/* clang-format on */

typedef struct {
    GString *head;
    bool has_head;
    BatchReader *blobs;
} Arrival;

static bool receive(const void *data, size_t size, void *context, GError **error)
{
    Arrival *arrival = context;
    const char *end = arrival->has_head ? NULL : memchr(data, '\n', size);
    size_t head = arrival->has_head ? 0 : end ? (size_t)(end + 1 - (const char *)data) : size;
    g_string_append_len(arrival->head, data, (gssize)head);
    arrival->has_head |= end != NULL;
    if (arrival->head->len > MAX_HEAD_SIZE)
        return fail(error, FARM_ERROR_CORRUPT, "the farm's reply is not one to a launcher");
    return batch_reader_feed(arrival->blobs, (const char *)data + head, size - head, error);
}

json_t *reply_receive_json(Api *api, const ApiCall *call, Store *store, GPtrArray *stored, GError **error)
{
    for (int attempt = 1;; attempt++) {
        g_autoptr(GString) head = g_string_new(NULL);
        g_autoptr(BatchReader) blobs = batch_reader_new(store);
        Arrival arrival = {head, false, blobs};
        ApiCall sinking = *call;
        sinking.sink = receive;
        sinking.context = &arrival;
        g_autoptr(GError) cause = NULL;
        g_autoptr(GBytes) reply = api_call(api, &sinking, &cause);
        strv_each (digest, batch_reader_stored(blobs)->pdata)
            g_ptr_array_add(stored, g_strdup(digest));
        if (reply || arrival.has_head)
            return json_parse(head->str, head->len, "the farm's reply", error);
        /* api_call() does not itself repeat a reply that broke off. */
        if (head->len == 0 || attempt == MAX_ATTEMPTS || !error_is(cause, FARM_ERROR_UNREACHABLE))
            return fail_with_null(error, &cause);
    }
}

UnitReply *reply_receive(Api *api, const ApiCall *call, Store *store, GPtrArray *stored, GError **error)
{
    g_autoptr(json_t) line = reply_receive_json(api, call, store, stored, error);
    return shape_decode(&unit_reply_shape, line, error);
}
