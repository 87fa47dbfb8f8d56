/* One connection from a job, plain or under TLS. It belongs to one thread, and borrows its socket.
 *
 * Calls block, and give false or NULL once the peer has gone or has sent too much.
 */
#pragma once

#include "common/base/error.h"

#include <openssl/ssl.h>

typedef struct {
    int socket;
    SSL *tls;
    size_t start, end; /* of what the buffer holds unread */
    char buffer[16384];
} Stream;

void stream_clear(Stream *stream);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Stream, stream_clear)

/* Whether what the peer sends next starts a TLS handshake; and that handshake, which takes over `tls`. */
bool stream_wants_tls(const Stream *stream);
bool stream_start_tls(Stream *stream, SSL *tls);

/* Appends exactly `size` bytes. */
bool stream_read(Stream *stream, GString *into, size_t size);
/* Without its line break. The caller owns it. */
char *stream_read_line(Stream *stream);

bool stream_write(Stream *stream, const void *data, size_t size);
bool stream_print(Stream *stream, const char *format, ...) G_GNUC_PRINTF(2, 3);
