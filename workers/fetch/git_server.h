/* The server's side of git's protocol, for a job. Refs are listed from the ledger, and packs come from the farm. */
#pragma once

#include "workers/fetch/http.h"
#include "workers/fetch/ledger.h"

/* The repository that a request over HTTP is about, or NULL where it is not git's. The caller owns it. */
char *git_server_repository(const HttpRequest *request, const char *url);

/* Answers such a request. */
void git_server_answer(Stream *stream, const HttpRequest *request, const Lookup *lookup);

/* Serves a whole connection from git_bridge.sh, on which git believes that it talks to sshd or git-daemon. */
void git_server_converse(Stream *stream, const HttpRequest *request, Ledger *ledger, Api *api);
