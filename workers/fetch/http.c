#include "workers/fetch/http.h"

#include "common/base/text.h"

#include <string.h>
#include <zlib.h>

#define MAX_HEADERS 100
#define GZIP_WINDOW (16 + MAX_WBITS)

void http_request_free(HttpRequest *request)
{
    g_free(request->method);
    g_free(request->target);
    g_ptr_array_unref(request->headers);
    g_free(request);
}

HttpRequest *http_read_head(Stream *stream)
{
    g_autofree char *first = stream_read_line(stream);
    g_auto(GStrv) words = g_strsplit(first ? first : "", " ", 4);
    if (g_strv_length(words) != 3 || !g_str_has_prefix(words[2], "HTTP/1."))
        return NULL;
    g_autoptr(HttpRequest) request = g_new(HttpRequest, 1);
    *request = (HttpRequest){g_strdup(words[0]), g_strdup(words[1]), text_list_new()};
    while (request->headers->len <= MAX_HEADERS) {
        g_autofree char *line = stream_read_line(stream);
        if (!line || !*line)
            return line ? g_steal_pointer(&request) : NULL;
        g_ptr_array_add(request->headers, g_strchomp(g_steal_pointer(&line)));
    }
    return NULL;
}

const char *http_header(const HttpRequest *request, const char *name)
{
    size_t length = strlen(name);
    list_each (const char, line, request->headers)
        if (g_ascii_strncasecmp(line, name, length) == 0 && line[length] == ':')
            return line + length + 1 + strspn(line + length + 1, " \t");
    return "";
}

static bool read_part(Stream *stream, GString *body, uint64_t size)
{
    return size <= MAX_REQUEST_BODY - body->len && stream_read(stream, body, size);
}

static bool read_chunks(Stream *stream, GString *body)
{
    for (;;) {
        g_autofree char *head = stream_read_line(stream);
        uint64_t size = head ? g_ascii_strtoull(head, NULL, 16) : 0;
        g_autofree char *end = head && read_part(stream, body, size) ? stream_read_line(stream) : NULL;
        if (!end || size == 0)
            return end;
    }
}

static GString *decompress(const GString *packed)
{
    g_autoptr(GString) plain = g_string_new(NULL);
    z_stream inflater = {.next_in = (Bytef *)packed->str, .avail_in = (uInt)packed->len};
    int status = inflateInit2(&inflater, GZIP_WINDOW);
    for (char buffer[16384]; status == Z_OK && plain->len < MAX_REQUEST_BODY;) {
        inflater.next_out = (Bytef *)buffer;
        inflater.avail_out = sizeof buffer;
        status = inflate(&inflater, Z_NO_FLUSH);
        g_string_append_len(plain, buffer, (gssize)(sizeof buffer - inflater.avail_out));
    }
    inflateEnd(&inflater);
    return status == Z_STREAM_END ? g_steal_pointer(&plain) : NULL;
}

GString *http_read_body(Stream *stream, const HttpRequest *request)
{
    if (*http_header(request, "Expect"))
        stream_print(stream, "HTTP/1.1 100 Continue\r\n\r\n");
    g_autoptr(GString) body = g_string_new(NULL);
    if (!(*http_header(request, "Transfer-Encoding")
              ? read_chunks(stream, body)
              : read_part(stream, body, g_ascii_strtoull(http_header(request, "Content-Length"), NULL, 10))))
        return NULL;
    return g_str_equal(http_header(request, "Content-Encoding"), "gzip") ? decompress(body) : g_steal_pointer(&body);
}

bool http_send_head(Stream *stream, const char *status, const char *media_type, int64_t size)
{
    g_autofree char *length =
        size < 0 ? g_strdup("") : g_strdup_printf("Content-Length: %" G_GINT64_FORMAT "\r\n", size);
    return stream_print(stream, "HTTP/1.1 %s\r\nContent-Type: %s\r\n%sConnection: close\r\n\r\n", status, media_type,
                        length);
}

bool http_send_text(Stream *stream, const char *status, const char *text)
{
    return http_send_head(stream, status, "text/plain; charset=utf-8", (int64_t)strlen(text) + 1) &&
           stream_print(stream, "%s\n", text);
}
