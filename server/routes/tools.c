/* The protocols of ccache, sccache, Bazel and Gradle, which all come down to GET and PUT of a path. */
#include "server/routes/routes.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/content/cache_key.h"
#include "server/ci_cache/bazel.h"
#include "server/http/journal.h"

#include <string.h>
#include <unistd.h>

/* From memory, head and body go out in one write. libmicrohttpd sends a file in pieces of 128 KiB. */
#define READ_SIZE (32 * KIB)
#define MAPPED_SIZE (2 * MIB)

static const char *tool_of(const Request *request)
{
    strv_each (tool, WORDS("ccache", "sccache", "bazel", "gradle"))
        if (g_str_has_prefix(request->route->pattern + strlen("/cache/"), tool))
            return tool;
    g_assert_not_reached();
}

typedef struct {
    Shelf shelf;
    const char *key;
    bool is_result;  /* Bazel's /ac */
    Digest contents; /* for Bazel's /cas; otherwise empty */
} Place;

/* Whatever stands before "ac/" or "cas/" keeps results apart. Contents are the same under any such prefix. */
static bool read_bazel_key(Place *place, GError **error)
{
    const char *hash = path_name(place->key), *kind = hash > place->key ? hash - 1 : hash;
    while (kind > place->key && kind[-1] != '/')
        kind--;
    Digest digest;
    place->is_result = g_str_has_prefix(kind, "ac/");
    if (!digest_parse(hash, &digest) || (!place->is_result && !g_str_has_prefix(kind, "cas/")))
        return fail(error, FARM_ERROR_INVALID, "a path of Bazel's must end in ac/SHA256 or cas/SHA256");
    if (!place->is_result) {
        place->key = kind;
        place->contents = digest;
    }
    return true;
}

static bool read_place(const Request *request, Place *place, GError **error)
{
    const Services *services = request->services;
    *place = (Place){{services->storage, services->lookups, request_cache_user(request), tool_of(request)},
                     request->subject};
    return cache_key_check(place->key, error) &&
           (g_strcmp0(place->shelf.tool, "bazel") != 0 || read_bazel_key(place, error));
}

/* NULL for an entry that is better sent from its file. */
static GBytes *entry_in_memory(const Request *request, int fd, int64_t size)
{
    if (size <= READ_SIZE) {
        g_autofree char *data = g_malloc((size_t)size + 1);
        return pread(fd, data, (size_t)size, 0) == size ? g_bytes_new_take(g_steal_pointer(&data), (size_t)size) : NULL;
    }
    /* Under TLS the daemon itself would read the mapping, and a fault of the disk would kill it. */
    bool mappable = size <= MAPPED_SIZE && g_str_equal(request->message.scheme, "http");
    g_autoptr(GMappedFile) file = mappable ? g_mapped_file_new_from_fd(fd, false, NULL) : NULL;
    return file ? g_mapped_file_get_bytes(file) : NULL;
}

static ssize_t read_entry(void *fd, uint64_t position, char *buffer, size_t room)
{
    ssize_t got = pread(GPOINTER_TO_INT(fd), buffer, room, (off_t)position);
    return got > 0 ? got : MHD_CONTENT_READER_END_WITH_ERROR;
}

static void close_entry(void *fd)
{
    close(GPOINTER_TO_INT(fd));
}

/* Takes over `fd`. */
static bool reply_entry(Request *request, int fd, int64_t size)
{
    GBytes *contents = entry_in_memory(request, fd, size);
    /* Under TLS, libmicrohttpd would read a file, and send it, 4 KiB at a time. */
    if (!contents && !g_str_equal(request->message.scheme, "http"))
        return reply_with(
            request, MHD_HTTP_OK, BYTES_TYPE,
            MHD_create_response_from_callback((uint64_t)size, 64 * KIB, read_entry, GINT_TO_POINTER(fd), close_entry));
    if (!contents)
        return reply_with(request, MHD_HTTP_OK, BYTES_TYPE, MHD_create_response_from_fd64((uint64_t)size, fd));
    close(fd);
    return reply_bytes(request, MHD_HTTP_OK, BYTES_TYPE, contents);
}

bool hurry_tool_get(Request *request)
{
    Place place;
    int64_t size;
    bool absent;
    if (!read_place(request, &place, NULL))
        return false;
    int fd = entries_reopen(&place.shelf, place.key, &size);
    if (fd >= 0)
        return reply_entry(request, fd, size);
    /* Only the pool can tell whether a result of Bazel's is whole. */
    GBytes *contents = entries_peek(&place.shelf, place.key, place.is_result ? -1 : READ_SIZE, &absent);
    if (contents)
        return reply_bytes(request, MHD_HTTP_OK, BYTES_TYPE, contents);
    g_autoptr(GError) miss = NULL;
    if (absent && !entries_miss(&place.shelf, place.key, &miss))
        reply_problem(request, miss);
    return absent;
}

bool handle_tool_get(Request *request, GError **error)
{
    Place place;
    int64_t size;
    int fd = read_place(request, &place, error)
                 ? entries_open(&place.shelf, place.key, place.is_result ? bazel_check_result : NULL, &size, error)
                 : -1;
    return fd >= 0 && reply_entry(request, fd, size);
}

static bool reply_empty(Request *request, unsigned status)
{
    return reply_bytes(request, status, "text/plain", g_bytes_new_static("", 0));
}

bool handle_tool_put(Request *request, GError **error)
{
    Place place;
    int64_t size = request->spool ? temp_file_size(request->spool) : (int64_t)request->body->len;
    return read_place(request, &place, error) && evictor_admits(request->storage->evictor, size, error) &&
           request_store_body(request, place.contents.hex[0] ? &place.contents : NULL, error) &&
           entries_put(&place.shelf, place.key, temp_file_digest(request->spool), size, error) &&
           reply_empty(request, MHD_HTTP_CREATED);
}

bool handle_tool_delete(Request *request, GError **error)
{
    Place place;
    return read_place(request, &place, error) && entries_delete(&place.shelf, place.key, error) &&
           reply_empty(request, MHD_HTTP_NO_CONTENT);
}

/* Every folder exists, so that sccache never asks to make one. Entries have no time that a client could use. */
bool handle_tool_propfind(Request *request, GError **error)
{
    Place place;
    int64_t size = 0;
    bool is_folder = !*request->subject || g_str_has_suffix(request->subject, "/");
    auto_fd int fd = !is_folder && read_place(request, &place, error)
                         ? entries_open(&place.shelf, place.key, NULL, &size, error)
                         : -1;
    if (!is_folder && fd < 0)
        return false;
    g_autofree char *path = g_uri_escape_string(request->subject, "/", false);
    char *text = g_strdup_printf(
        "<?xml version=\"1.0\" encoding=\"utf-8\"?>\n<D:multistatus xmlns:D=\"DAV:\"><D:response>"
        "<D:href>/cache/sccache/%s</D:href><D:propstat><D:prop>"
        "<D:getlastmodified>Thu, 01 Jan 1970 00:00:00 GMT</D:getlastmodified>"
        "<D:getcontentlength>%" G_GINT64_FORMAT "</D:getcontentlength><D:resourcetype>%s</D:resourcetype>"
        "</D:prop><D:status>HTTP/1.1 200 OK</D:status></D:propstat></D:response></D:multistatus>\n",
        path, size, is_folder ? "<D:collection/>" : "");
    return reply_text(request, MHD_HTTP_MULTI_STATUS, "application/xml", text);
}

void note_cache_read(const Request *request)
{
    /* A tool asks with HEAD before it writes. */
    if (g_str_equal(request->message.method, "GET") &&
        (request->status == MHD_HTTP_OK || request->status == MHD_HTTP_NOT_FOUND))
        activity_note_cache(request->services->activity, request->namespace, tool_of(request),
                            request->status == MHD_HTTP_OK);
}

void note_cache_write(const Request *request)
{
    if (!request->problem)
        journal_cache_change(request, g_str_equal(request->route->method, "DELETE"), tool_of(request),
                             request->key->scope, request->subject);
}
