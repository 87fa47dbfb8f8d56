/* What the log and the metrics are told of requests. Any thread may call any function except journal_free(). */
#pragma once

#include "server/http/request.h"

typedef struct Journal Journal;

/* The caller owns the result. */
Journal *journal_new(void);
void journal_free(Journal *journal);

/* Gives a new request its id. */
void journal_name(Journal *journal, Request *request);

/* Once it has its reply: counts it, and logs it if it failed, or if ACCELFARM_LOG_REQUESTS is "all". */
void journal_note(const Journal *journal, const Request *request);

/* Logs a change that the request's sender has made. Takes over `details`. The text follows the sender's name. */
void journal_audit(const Request *request, const char *action, json_t *details, const char *format, ...)
    G_GNUC_PRINTF(4, 5);

/* The same for an entry of the CI cache, unless it is only a CI job's everyday write. */
void journal_cache_change(const Request *request, bool deleted, const char *tool, const char *scope, const char *key);
