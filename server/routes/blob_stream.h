/* Replies with a batch of blobs, read from the store as the socket takes them. */
#pragma once

#include "server/http/request.h"

/* The namespace must have each of `digests`, a text list that this takes over. `head`, if given, goes first as one
 * line. */
bool reply_blobs(Request *request, const json_t *head, GPtrArray *digests);

/* The same for the CI cache's chunks, which are small enough to be checked on the way. If they are, a damaged one is
 * dropped, and cuts the reply short. */
bool reply_chunks(Request *request, GPtrArray *digests, bool checked, bool compressed);
