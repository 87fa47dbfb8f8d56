/* Decides whether a request reaches its handler. */
#pragma once

#include "server/http/request.h"

/* From the head alone, without blocking: finds the route, and checks how the body is framed and how large it is. */
bool admission_route(Request *request, const Route *routes, GError **error);

/* Without blocking: whether it bears a token that was found good a moment ago, and has the role. */
bool admission_recognize(Request *request);

/* Checks the token, the cookie, or the signature, the key and the nonce; and the role. It may block, and replies by
 * itself where it refuses. */
bool admission_authorize(Request *request);

/* For a route that admits anyone, and then learns who it is: these make that token or key the request's sender. */
bool admission_check_token(Request *request, const char *token, Role roles, GError **error);
bool admission_check_key(Request *request, const char *public_key, GError **error);

/* Once the body is in: checks that it is the one that was signed. */
bool admission_check_body(Request *request, GError **error);

/* Before each run of the handler: the key may have been revoked while the body came in, or while the request waited. */
bool admission_confirm(const Request *request, GError **error);
