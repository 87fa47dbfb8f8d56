#include "server/routes/enclosed.h"

#include "common/content/batch.h"

bool enclosed_store(const Request *request, GBytes *batch, GPtrArray *stored, GError **error)
{
    g_autoptr(BatchReader) reader = batch_reader_new(request->storage->store);
    bool whole = batch_reader_take(reader, batch, error);
    text_list_extend(stored, text_list_words(batch_reader_stored(reader)));
    /* What came before a fault is on disk, and must be on record too. */
    return storage_grant(request->storage, request->namespace, request_blob_scope(request), stored,
                         whole ? error : NULL) &&
           whole;
}

json_t *enclosed_json(Request *request, GPtrArray *stored, GError **error)
{
    if (g_strcmp0(request_header(request, "content-type"), BATCH_MEDIA_TYPE) != 0)
        return request_json(request, error);
    g_autoptr(GBytes) body = request_body(request, error), batch = NULL;
    g_autoptr(GBytes) line = body ? batch_split(body, &batch) : NULL;
    g_autoptr(json_t) json = request_parse(request, line, error);
    return json && (g_bytes_get_size(batch) == 0 || enclosed_store(request, batch, stored, error))
               ? g_steal_pointer(&json)
               : NULL;
}
