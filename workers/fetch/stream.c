#include "workers/fetch/stream.h"

#include "common/base/fs.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#define MAX_LINE 16384
#define TLS_HANDSHAKE 0x16

void stream_clear(Stream *stream)
{
    if (!stream->tls)
        return;
    SSL_shutdown(stream->tls);
    SSL_free(stream->tls);
    /* Left there, a job's mistakes would be taken for those of this thread's next connection. */
    ERR_clear_error();
}

bool stream_wants_tls(const Stream *stream)
{
    char first;
    return stream->start == stream->end && TEMP_FAILURE_RETRY(recv(stream->socket, &first, 1, MSG_PEEK)) == 1 &&
           first == TLS_HANDSHAKE;
}

bool stream_start_tls(Stream *stream, SSL *tls)
{
    stream->tls = tls;
    return tls && SSL_set_fd(tls, stream->socket) == 1 && SSL_accept(tls) == 1;
}

static bool fill(Stream *stream)
{
    if (stream->start < stream->end)
        return true;
    ssize_t got = stream->tls ? SSL_read(stream->tls, stream->buffer, sizeof stream->buffer)
                              : TEMP_FAILURE_RETRY(read(stream->socket, stream->buffer, sizeof stream->buffer));
    stream->start = 0;
    stream->end = (size_t)MAX(got, 0);
    return got > 0;
}

bool stream_read(Stream *stream, GString *into, size_t size)
{
    while (size > 0 && fill(stream)) {
        size_t part = MIN(size, stream->end - stream->start);
        g_string_append_len(into, stream->buffer + stream->start, (gssize)part);
        stream->start += part;
        size -= part;
    }
    return size == 0;
}

char *stream_read_line(Stream *stream)
{
    g_autoptr(GString) line = g_string_new(NULL);
    while (line->len < MAX_LINE && stream_read(stream, line, 1))
        if (line->str[line->len - 1] == '\n')
            return g_strndup(line->str, strcspn(line->str, "\r\n"));
    return NULL;
}

bool stream_write(Stream *stream, const void *data, size_t size)
{
    size_t written;
    return stream->tls ? size == 0 || SSL_write_ex(stream->tls, data, size, &written) == 1
                       : fs_write_all(stream->socket, data, size, "a connection", NULL);
}

bool stream_print(Stream *stream, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    return stream_write(stream, text, strlen(text));
}
