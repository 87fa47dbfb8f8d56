/* In a job, the worker serves most hits by itself, and the launcher only prints their messages. */
#pragma once

#include "client/launcher/invocation.h"
#include "common/net/reply.h"

/* The query parameter that lets the worker do so, or NULL where this call is unusual. The caller owns it. */
char *job_hit_parameter(const Invocation *invocation);
/* Whether that is what `reply`, which may be NULL, says. If so, this ends the compile's work. */
bool job_hit_take(const UnitReply *reply);
/* Asks before a look at any file. Says whether it was a hit. */
bool job_hit_try(const Invocation *invocation);
