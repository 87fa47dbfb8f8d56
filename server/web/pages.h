/* Replies for browsers. Each returns true, as those in http/request.h do.
 *
 * Every page is one empty frame, which its scripts fill from the API. They set users' text only as text, and the
 * content security policy forbids them to parse any string as HTML.
 */
#pragma once

#include "server/http/request.h"

/* Two handlers for the routes' table. The second fails with FARM_ERROR_NOT_FOUND unless the request's subject is a
 * script, a style sheet or an image in assets/. */
bool handle_page(Request *request, GError **error);
bool handle_asset(Request *request, GError **error);

/* For 401, it says how to log in. It needs no asset, since those too are closed to strangers. */
bool pages_reply_problem(Request *request, unsigned status, const char *detail);

/* A file to save under `name`, and never to show. Takes over `fd`. */
bool pages_reply_download(Request *request, const char *name, int fd, int64_t size);
