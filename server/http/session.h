/* A browser's cookie, which lets it read what a key or a token may read. Any thread may call these. */
#pragma once

#include "server/http/request.h"

bool session_is_presented(const Request *request);

/* The key that the request's cookie stands for. The caller owns it. */
Key *session_find_key(const Request *request, GError **error);

/* These give the value for Set-Cookie, which the caller owns. A session begins for the request's sender. */
char *session_begin(const Request *request, GError **error);
char *session_end(const Request *request, GError **error);
