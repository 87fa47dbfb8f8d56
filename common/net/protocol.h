/* The version of what accelfarm's own programs say to each other. Requests and replies both carry it. */
#pragma once

#define PROTOCOL_HEADER "Accelfarm-Protocol"

/* Raise it when a farm of the last release would misread today's client or worker, or the other way round. A program
 * that sends no number speaks 1. */
#define PROTOCOL 2

/* The oldest that today's farm serves. */
#define PROTOCOL_OF_OLDEST_CLIENT 1
#define PROTOCOL_OF_OLDEST_WORKER 2
