/* What the log and the metrics are told of requests. Any thread may call these. */
#pragma once

#include "server/http/request.h"

typedef struct {
    uint8_t hash_key[crypto_shorthash_KEYBYTES];
    _Atomic unsigned long long count;
    bool log_all;
} Journal;

void journal_init(Journal *journal);

/* Gives a new request its id. */
void journal_name(Journal *journal, Request *request);

/* Once it has its reply: counts it, and logs it if it failed, or if ACCELFARM_LOG_REQUESTS is "all". */
void journal_note(const Journal *journal, const Request *request);

/* Logs a change that the request's sender has made. Takes over `details`. The text follows the sender's name. */
void journal_audit(const Request *request, const char *action, json_t *details, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The same for an entry of the CI cache, unless it is only a CI job's everyday write. */
void journal_cache_change(const Request *request, bool deleted, const char *tool, const char *scope, const char *key);
