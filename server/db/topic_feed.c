#include "server/db/topic_feed.h"

#include "common/base/latch.h"
#include "server/db/postgres.h"

#include <poll.h>
#include <string.h>

#define MAX_PAYLOAD 7900
#define RETRY_MILLISECONDS 250

struct TopicFeed {
    const char *url;
    const char *self;
    DbListener *listener;
    void *context;
    Latch *stop;
    GThread *thread;
};

GPtrArray *topic_feed_pack(const char *sender, const json_t *topics)
{
    GPtrArray *texts = text_list_new();
    g_autoptr(GString) text = NULL;
    json_each_member (topic, topics) {
        if (text && text->len + strlen(topic) > MAX_PAYLOAD)
            g_ptr_array_add(texts, g_string_free(g_steal_pointer(&text), false));
        if (!text)
            text = g_string_new(sender);
        g_string_append_printf(text, "\n%s", topic);
    }
    if (text)
        g_ptr_array_add(texts, g_strdup(text->str));
    return texts;
}

static void pass_on(const TopicFeed *feed, PGconn *handle)
{
    for (PGnotify *news; (news = PQnotifies(handle)); PQfreemem(news)) {
        g_auto(GStrv) lines = g_strsplit(news->extra, "\n", 0);
        if (lines[0] && !g_str_equal(lines[0], feed->self))
            strv_each (topic, lines + 1)
                feed->listener(topic, feed->context);
    }
}

static void *listen_until_stopped(void *data)
{
    const TopicFeed *feed = data;
    do {
        g_autoptr(PGconn) handle = postgres_connect(feed->url, "LISTEN " POSTGRES_CHANNEL, NULL);
        if (handle)
            feed->listener(NULL, feed->context);
        struct pollfd events[] = {{PQsocket(handle), POLLIN, 0}, {latch_fd(feed->stop), POLLIN, 0}};
        while (!events[1].revents && PQconsumeInput(handle)) {
            pass_on(feed, handle);
            poll(events, G_N_ELEMENTS(events), -1);
        }
    } while (!latch_wait(feed->stop, RETRY_MILLISECONDS));
    return NULL;
}

TopicFeed *topic_feed_start(const char *url, const char *self, DbListener *listener, void *context)
{
    TopicFeed *feed = g_new(TopicFeed, 1);
    *feed = (TopicFeed){url, self, listener, context, latch_new()};
    feed->thread = g_thread_new("feed", listen_until_stopped, feed);
    return feed;
}

void topic_feed_stop(TopicFeed *feed)
{
    latch_set(feed->stop);
    g_thread_join(feed->thread);
    latch_free(feed->stop);
    g_free(feed);
}
