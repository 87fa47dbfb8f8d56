/* As much of HTTP/1.1 as a job's proxy needs: one request and one reply on each connection. */
#pragma once

#include "common/base/bounds.h"
#include "workers/fetch/stream.h"

#include <stdint.h>

/* Of what git asks, before and after decompression. */
#define MAX_REQUEST_BODY (16 * MIB)

typedef struct {
    char *method, *target;
    GPtrArray *headers; /* a text list of their lines */
} HttpRequest;

/* These give NULL for what is no request, or too large. The caller owns the results. */
HttpRequest *http_read_head(Stream *stream);
GString *http_read_body(Stream *stream, const HttpRequest *request);
void http_request_free(HttpRequest *request);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HttpRequest, http_request_free)

/* Borrows; "" where there is none. */
const char *http_header(const HttpRequest *request, const char *name);

/* `status` is such as "200 OK". A `size` of -1 means that the body ends with the connection. */
bool http_send_head(Stream *stream, const char *status, const char *media_type, int64_t size);
bool http_send_text(Stream *stream, const char *status, const char *text);
