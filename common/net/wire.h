/* How a launcher and a relay talk over a Unix socket. Each frame is a length, in the machine's order, and that many
 * bytes.
 *
 * A call is a frame of JSON that describes it, then a frame with its body; or the body is a file whose descriptor comes
 * with the first frame. The answer is any number of frames of the reply, an empty one, and a frame of JSON that has
 * "code" and "message" if the call failed.
 */
#pragma once

#include "common/base/json.h"

/* These fail with FARM_ERROR_UNREACHABLE. `fd` is one to pass along, or -1. */
bool wire_send(int socket, const void *data, size_t size, int fd, GError **error);
bool wire_send_json(int socket, const json_t *value, int fd, GError **error);

/* The caller owns the results, and `*fd` if one was passed. `fd` may be NULL. */
GBytes *wire_receive(int socket, int *fd, GError **error);
json_t *wire_receive_json(int socket, int *fd, GError **error);

/* Bytes without a frame, as sendmsg() and recvmsg() pass them. */
ssize_t wire_write(int socket, const void *data, size_t size, int fd);
ssize_t wire_read(int socket, void *data, size_t size, int *fd);

/* A socket named `name` in `folder`, however long that folder's path is. These return -1 with errno set. */
int wire_listen(int folder, const char *name);
int wire_connect(int folder, const char *name);
