#include "server/db/relay.h"

#include "common/base/latch.h"
#include "server/db/postgres.h"

#include <poll.h>
#include <string.h>

#define MAX_PAYLOAD 7900
#define RETRY_MILLISECONDS 250

struct Relay {
    const char *url;
    const char *self;
    DbListener *listener;
    void *context;
    Latch *stop;
    GThread *thread;
};

GPtrArray *relay_pack(const char *sender, const json_t *topics)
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

static void pass_on(const Relay *relay, PGconn *handle)
{
    for (PGnotify *news; (news = PQnotifies(handle)); PQfreemem(news)) {
        g_auto(GStrv) lines = g_strsplit(news->extra, "\n", 0);
        if (lines[0] && !g_str_equal(lines[0], relay->self))
            strv_each (topic, lines + 1)
                relay->listener(topic, relay->context);
    }
}

static void *listen_until_stopped(void *data)
{
    const Relay *relay = data;
    do {
        g_autoptr(PGconn) handle = postgres_connect(relay->url, "LISTEN " POSTGRES_CHANNEL, NULL);
        if (handle)
            relay->listener(NULL, relay->context);
        struct pollfd events[] = {{PQsocket(handle), POLLIN, 0}, {latch_fd(relay->stop), POLLIN, 0}};
        while (!events[1].revents && PQconsumeInput(handle)) {
            pass_on(relay, handle);
            poll(events, G_N_ELEMENTS(events), -1);
        }
    } while (!latch_wait(relay->stop, RETRY_MILLISECONDS));
    return NULL;
}

Relay *relay_start(const char *url, const char *self, DbListener *listener, void *context)
{
    Relay *relay = g_new(Relay, 1);
    *relay = (Relay){url, self, listener, context, latch_new()};
    relay->thread = g_thread_new("relay", listen_until_stopped, relay);
    return relay;
}

void relay_stop(Relay *relay)
{
    latch_set(relay->stop);
    g_thread_join(relay->thread);
    latch_free(relay->stop);
    g_free(relay);
}
