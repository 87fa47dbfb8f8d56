#include "server/routes/outflow.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/content/batch.h"
#include "common/net/compression_choice.h"
#include "common/net/zstd_stream.h"
#include "server/bucket/copies.h"
#include "server/storage.h"
#include "server/upkeep/evictor.h"

#include <string.h>
#include <unistd.h>

/* How far ahead of the socket blobs are fetched from the bucket. */
#define BLOBS_AHEAD 256
#define BYTES_AHEAD (64 * MIB)
/* Other daemons do not see this one's pins, but they see uses. */
#define USE_INTERVAL (10 * G_TIME_SPAN_SECOND)

typedef struct {
    const Farm *farm;
    char *namespace;
    struct MHD_Connection *connection;
    int64_t used_at;
    unsigned fetched; /* the blob from which the last fetch began */
    GPtrArray *digests;
    unsigned next;
    GString *header;
    int fd;
    int64_t remaining;
    bool checked;
    Compressor *compressor;
    CompressionChoice choice;
    GString *squeezed; /* what the socket has not yet taken */
    bool ended;
} Outflow;

static void outflow_free(void *data)
{
    Outflow *flow = data;
    evictor_unpin(flow->farm->evictor, flow->digests);
    fd_close(&flow->fd);
    g_clear_pointer(&flow->compressor, compressor_free);
    g_string_free(flow->squeezed, true);
    g_string_free(flow->header, true);
    g_ptr_array_unref(flow->digests);
    g_free(flow->namespace);
    g_free(flow);
}

static bool fetch_ahead(Outflow *flow, GError **error)
{
    if (g_get_monotonic_time() > flow->used_at + USE_INTERVAL) {
        storage_require(flow->farm, flow->namespace, flow->digests, NULL);
        flow->used_at = g_get_monotonic_time();
    }
    flow->fetched = flow->next;
    return copies_fetch(flow->farm->copies, flow->namespace, (Words)flow->digests->pdata + flow->next,
                        MIN(flow->digests->len - flow->next, BLOBS_AHEAD), BYTES_AHEAD, error);
}

static void suspend(void *data)
{
    MHD_suspend_connection(((Outflow *)data)->connection);
}

static void fetch_and_resume(void *data)
{
    Outflow *flow = data;
    fetch_ahead(flow, NULL);
    MHD_resume_connection(flow->connection);
}

static bool must_fetch(const Outflow *flow)
{
    Digest digest;
    return flow->farm->copies && flow->fetched != flow->next &&
           digest_parse(flow->digests->pdata[flow->next], &digest) && store_size(flow->farm->store, &digest) < 0;
}

static bool outflow_advance(Outflow *flow)
{
    Digest digest;
    struct stat status;
    digest_parse(flow->digests->pdata[flow->next++], &digest);
    fd_close(&flow->fd);
    flow->fd = flow->checked ? store_open_checked(flow->farm->store, flow->farm->memo, &digest)
                             : store_open_blob(flow->farm->store, &digest, NULL);
    if (flow->fd < 0 || fstat(flow->fd, &status) < 0)
        return false;
    flow->remaining = status.st_size;
    batch_append_header(flow->header, &digest, status.st_size);
    return true;
}

static ssize_t outflow_read(void *data, uint64_t position G_GNUC_UNUSED, char *buffer, size_t room)
{
    Outflow *flow = data;
    size_t filled = 0;
    while (filled < room) {
        if (flow->header->len > 0) {
            size_t piece = MIN(flow->header->len, room - filled);
            memcpy(buffer + filled, flow->header->str, piece);
            g_string_erase(flow->header, 0, (gssize)piece);
            filled += piece;
        } else if (flow->remaining > 0) {
            ssize_t got = read(flow->fd, buffer + filled, MIN((size_t)flow->remaining, room - filled));
            if (got <= 0)
                return MHD_CONTENT_READER_END_WITH_ERROR;
            flow->remaining -= got;
            filled += (size_t)got;
        } else if (flow->next == flow->digests->len) {
            break;
        } else if (must_fetch(flow)) {
            bool goes_on = filled || copies_later(flow->farm->copies, suspend, fetch_and_resume, flow);
            return goes_on ? (ssize_t)filled : MHD_CONTENT_READER_END_WITH_ERROR;
        } else if (!outflow_advance(flow)) {
            return MHD_CONTENT_READER_END_WITH_ERROR;
        }
    }
    return filled ? (ssize_t)filled : MHD_CONTENT_READER_END_OF_STREAM;
}

static ssize_t outflow_read_squeezed(void *data, uint64_t position, char *buffer, size_t room)
{
    Outflow *flow = data;
    if (flow->squeezed->len == 0 && !flow->ended) {
        ssize_t got = outflow_read(flow, position, buffer, room);
        if (got == 0 || got == MHD_CONTENT_READER_END_WITH_ERROR)
            return got;
        flow->ended = got == MHD_CONTENT_READER_END_OF_STREAM;
        int64_t from = g_get_monotonic_time();
        compressor_add(flow->compressor, buffer, flow->ended ? 0 : (size_t)got, flow->ended, flow->squeezed);
        int64_t now = g_get_monotonic_time();
        if (!flow->ended && compression_choice_note(&flow->choice, got, from, now - from, now))
            compressor_set_plain(flow->compressor, flow->choice.plain, flow->squeezed);
    }
    size_t piece = MIN(flow->squeezed->len, room);
    memcpy(buffer, flow->squeezed->str, piece);
    g_string_erase(flow->squeezed, 0, (gssize)piece);
    return piece ? (ssize_t)piece : MHD_CONTENT_READER_END_OF_STREAM;
}

/* Takes over `namespace` and `digests`. */
static Outflow *outflow_new(const Request *request, char *namespace, GPtrArray *digests)
{
    Outflow *flow = g_new(Outflow, 1);
    *flow = (Outflow){request->farm,
                      namespace,
                      request->connection,
                      g_get_monotonic_time(),
                      .digests = digests,
                      .header = g_string_new(NULL),
                      .fd = -1,
                      .choice = {16 * MIB},
                      .squeezed = g_string_new(NULL)};
    evictor_pin(flow->farm->evictor, digests);
    return flow;
}

/* Says whether the reply is the flow, and not a problem. */
static bool reply_flow(Request *request, Outflow *flow)
{
    /* Until the reply has begun, a fault of the bucket can still be told. Asking again shows a lost blob as absent. */
    g_autoptr(GError) error = NULL;
    if (flow->farm->copies && !fetch_ahead(flow, &error)) {
        error->code = error_is(error, FARM_ERROR_INCOMPLETE) ? FARM_ERROR_UNREACHABLE : error->code;
        reply_problem(request, error);
        outflow_free(flow);
        return false;
    }
    return reply_with(request, MHD_HTTP_OK, BATCH_MEDIA_TYPE,
                      MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, 64 * KIB,
                                                        flow->compressor ? outflow_read_squeezed : outflow_read, flow,
                                                        outflow_free));
}

bool reply_chunks(Request *request, GPtrArray *digests, bool checked, bool compressed)
{
    Outflow *flow = outflow_new(request, storage_cache_of(request->namespace), digests);
    flow->checked = checked;
    flow->compressor = compressed ? compressor_new() : NULL;
    if (reply_flow(request, flow) && compressed)
        reply_header(request, "Content-Encoding", "zstd");
    return true;
}

bool reply_blobs(Request *request, const json_t *head, GPtrArray *digests)
{
    Outflow *flow = outflow_new(request, g_strdup(request->namespace), digests);
    g_autofree char *line = head ? json_canonical(head) : NULL;
    if (line)
        g_string_printf(flow->header, "%s\n", line);
    reply_flow(request, flow);
    return true;
}
