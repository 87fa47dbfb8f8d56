/* The load of scheduling.py: simulated workers, and the keys that feed them, over the farm's signed HTTP API.
 *
 * Usage: queue_load ACTIONS WORKER_CONFIG... -- BUILD_CONFIG... After each phase it prints a line of JSON, and waits
 * for a line.
 */
#include "common/base/bounds.h"
#include "common/base/program.h"
#include "common/net/api.h"

#include <curl/curl.h>
#include <stdatomic.h>
#include <stdio.h>

#define WORKERS 200
#define MAX_ACTIONS 10000
#define SUBMITTERS 16
#define PROBES 300
#define WAIT_SECONDS 60

typedef struct {
    int actions;
    GPtrArray *workers, *builders; /* of Config */
    Digest empty;                  /* the empty blob, which is also the empty tree */
    json_t *toolchain;
    Latch *stop;
    _Atomic int beat_milliseconds;
    _Atomic int submitted;
    _Atomic int leases[MAX_ACTIONS + PROBES];
    GAsyncQueue *arrivals; /* the times at which idle workers got leases */
} Load;

typedef struct {
    Load *load;
    int number;
    Api *api;
    GThread *thread;
} Actor;

/* NULL only once the load stops. */
static json_t *call(Api *api, const char *method, const char *target, json_t *body)
{
    g_autoptr(GError) error = NULL;
    json_t *reply = api_json_waiting(api, method, target, body, WAIT_SECONDS, &error);
    json_decref(body);
    if (!reply && !error_is(error, FARM_ERROR_CANCELLED))
        g_error("%s %s: %s", method, target, error->message);
    return reply;
}

static json_t *call_as_worker(const Actor *actor, const char *method, const char *route, json_t *body)
{
    g_autofree char *target = g_strdup_printf("/v1/workers/w%d%s", actor->number, route);
    return call(actor->api, method, target, body);
}

static void *enrol(void *data)
{
    const Actor *actor = data;
    g_autofree char *name = g_strdup_printf("w%d", actor->number);
    json_decref(call_as_worker(actor, "PUT", "",
                               json_pack("{ss si sI s[O]}", "name", name, "slots", 1, "memory", (json_int_t)(16 * GIB),
                                         "toolchains", actor->load->toolchain)));
    return NULL;
}

static void *beat(void *data)
{
    const Actor *actor = data;
    Load *load = actor->load;
    for (int pause = actor->number * 1000 / WORKERS; !latch_wait(load->stop, pause); pause = load->beat_milliseconds)
        json_decref(call_as_worker(actor, "POST", "/heartbeat", json_pack("{s[]}", "leases")));
    return NULL;
}

/* Its time limit tells it from the others. */
static void submit(const Load *load, Api *api, int number)
{
    json_decref(call(api, "POST", "/v1/jobs",
                     json_pack("{ss s{ss} s{ss ss si}}", "target", "s390x", "source", "tree", load->empty.hex,
                               "manifest", "recipe", "script", "steps", "true", "timeout", number + 1)));
}

static void *fill(void *data)
{
    const Actor *actor = data;
    for (int number; (number = actor->load->submitted++) < actor->load->actions;)
        submit(actor->load, actor->api, number);
    return NULL;
}

static json_t *finish(const Actor *actor, const json_t *grant)
{
    Load *load = actor->load;
    load->leases[json_int(json_object_get(json_object_get(grant, "request"), "settings"), "timeout") - 1]++;
    return call_as_worker(actor, "POST", "/result",
                          json_pack("{ss ss sb s{sO s[{ss ss si}]}}", "lease", json_text(grant, "lease"), "state",
                                    "succeeded", "next", true, "result", "toolchain", load->toolchain, "artifacts",
                                    "path", "out", "sha256", load->empty.hex, "size", 0));
}

static void *drain(void *data)
{
    g_autoptr(json_t) grant = call_as_worker(data, "POST", "/lease", NULL);
    while (json_text(grant, "lease")) {
        g_autoptr(json_t) done = g_steal_pointer(&grant);
        grant = finish(data, done);
    }
    return NULL;
}

static void *idle(void *data)
{
    const Actor *actor = data;
    while (!latch_is_set(actor->load->stop)) {
        g_autoptr(json_t) grant = call_as_worker(actor, "POST", "/lease?wait=" G_STRINGIFY(WAIT_SECONDS), NULL);
        int64_t now = g_get_monotonic_time();
        if (!json_text(grant, "lease"))
            continue;
        json_decref(finish(actor, grant));
        g_async_queue_push(actor->load->arrivals, g_memdup2(&now, sizeof now));
    }
    return NULL;
}

static Actor *start(Load *load, int count, bool workers, GThreadFunc act)
{
    Actor *actors = g_new0(Actor, (size_t)count + 1);
    for (int i = 0; i < count; i++) {
        const GPtrArray *configs = workers ? load->workers : load->builders;
        const Config *config = configs->pdata[(unsigned)i % configs->len];
        actors[i] = (Actor){load, i, api_new(config, load->stop)};
        actors[i].thread = g_thread_new("actor", act, &actors[i]);
    }
    return actors;
}

static void join(Actor *actors)
{
    for (Actor *actor = actors; actor->load; actor++) {
        g_thread_join(actor->thread);
        api_free(actor->api);
    }
    g_free(actors);
}

static void report(json_t *figures)
{
    g_autofree char *line = json_canonical(figures);
    json_decref(figures);
    puts(line);
    fflush(stdout);
    if (getchar() == EOF)
        exit(1);
}

static void time_phase(Load *load, int count, bool workers, GThreadFunc act)
{
    int64_t started = g_get_monotonic_time();
    join(start(load, count, workers, act));
    report(
        json_pack("{si sI}", "actions", load->actions, "microseconds", (json_int_t)(g_get_monotonic_time() - started)));
}

/* From before a submission is signed until a waiting worker has read its lease. */
static json_t *probe(Load *load, Api *api)
{
    json_t *times = json_array();
    g_usleep(G_USEC_PER_SEC);
    for (int i = 0; i < PROBES; i++) {
        g_usleep(10 * G_TIME_SPAN_MILLISECOND);
        int64_t started = g_get_monotonic_time();
        submit(load, api, load->actions + i);
        g_autofree int64_t *arrived = g_async_queue_pop(load->arrivals);
        json_array_append_new(times, json_integer(*arrived - started));
    }
    return times;
}

static Config *load_config(const char *path)
{
    g_autoptr(GError) error = NULL;
    Config *config = config_load(path, &error);
    if (!config)
        g_error("%s", error->message);
    return config;
}

int main(int argc G_GNUC_UNUSED, char **argv)
{
    program_init("queue_load");
    curl_global_init(CURL_GLOBAL_DEFAULT);
    static Load load;
    load = (Load){(int)MIN(g_ascii_strtoull(argv[1], NULL, 10), MAX_ACTIONS),
                  g_ptr_array_new(),
                  g_ptr_array_new(),
                  digest_of("", 0),
                  .stop = latch_new(),
                  .beat_milliseconds = 4000,
                  .arrivals = g_async_queue_new()};
    GPtrArray *configs = load.workers;
    strv_each (path, argv + 2) {
        if (g_str_equal(path, "--"))
            configs = load.builders;
        else
            g_ptr_array_add(configs, load_config(path));
    }
    load.toolchain = json_pack("{ss ss ss ss ss}", "target", "s390x", "name", "gcc", "version", "12", "identity",
                               load.empty.hex, "stamp", load.empty.hex);
    join(start(&load, WORKERS, true, enrol));
    Actor *hearts = start(&load, WORKERS, true, beat);
    report(json_object());

    time_phase(&load, SUBMITTERS, false, fill);
    /* Workers are heard from as often as real ones, which depends on whether they have work. */
    load.beat_milliseconds = 1000;
    time_phase(&load, WORKERS, true, drain);
    load.beat_milliseconds = 4000;

    g_autoptr(Api) api = api_new(load.builders->pdata[0], NULL);
    Actor *workers = start(&load, WORKERS, true, idle);
    json_t *times = probe(&load, api);
    latch_set(load.stop);
    join(workers);
    join(hearts);
    for (int i = 0; i < load.actions + PROBES; i++)
        if (load.leases[i] != 1)
            g_error("action %d was leased %d times", i, load.leases[i]);
    report(json_pack("{so}", "microseconds", times));
    return 0;
}
