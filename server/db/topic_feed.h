/* Carries the topics of db_notify() from one daemon to the others, over PostgreSQL's NOTIFY. */
#pragma once

#include "common/base/json.h"

typedef struct TopicFeed TopicFeed;
typedef void DbListener(const char *topic, void *context);

/* The texts that carry the keys of `topics` from the daemon `sender`, as a text list that the caller owns. */
GPtrArray *topic_feed_pack(const char *sender, const json_t *topics);

/* Calls `listener` on a thread of its own for what others than `self` send. Borrows the strings. */
TopicFeed *topic_feed_start(const char *url, const char *self, DbListener *listener, void *context);
void topic_feed_stop(TopicFeed *feed);
