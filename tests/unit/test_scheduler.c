/* Who gets what from the queue, and what takes minutes of real time: the sweep is told what time it is. */
#include "common/base/bounds.h"
#include "server/db/workers.h"
#include "server/http/waiters.h"
#include "server/queue/dispatch.h"
#include "server/queue/scheduler.h"
#include "tests/unit/scratch.h"

#define SELECTOR "cuda/nvcc@13"

typedef struct {
    Queue queue;
    Scratch *folder;
    char *path;
    json_t *names; /* of the actions, by id */
} Fixture;

static void add_worker(Fixture *fixture, const char *id, int64_t gibibytes, bool draining)
{
    Db *db = fixture->queue.db;
    g_autoptr(json_t) toolchains =
        json_pack("[{ss ss ss s[s]}]", "target", "cuda", "name", "nvcc", "version", "13", "runs", id);
    g_autoptr(Transaction) transaction = db_begin(db, NULL);
    Worker worker = {id, "default", "key", id, 4, toolchains, gibibytes * GIB, draining};
    g_assert_true(workers_register(db, &worker, NULL) && db_commit(transaction, NULL));
}

static void set_up(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    fixture->folder = scratch_new();
    fixture->path = g_build_filename(fixture->folder, "farm.db", NULL);
    fixture->queue.db = db_open(fixture->path, NULL);
    fixture->names = json_object();
    add_worker(fixture, "box", 16, false);
}

static void tear_down(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    json_decref(fixture->names);
    db_free(fixture->queue.db);
    g_free(fixture->path);
    scratch_free(fixture->folder);
}

/* Actions of one name are equal.  */
static void submit(Fixture *fixture, const char *name, const char *kind, const char *owner, const Need *need,
                   const Action *parent)
{
    g_autoptr(json_t) request = json_object();
    NewAction action = {
        {"default", kind, SELECTOR, "", owner, need}, request, digest_of(name, strlen(name)), false, parent};
    g_autoptr(Action) row = scheduler_submit_unit(fixture->queue.db, &action, NULL, NULL);
    json_object_set_new(fixture->names, row->id, json_string(name));
}

static void queue(Fixture *fixture, const char *owner, int64_t gibibytes, Words names)
{
    strv_each (name, names)
        submit(fixture, name, "job", owner, &(Need){gibibytes * GIB}, NULL);
}

static Action *find(const Fixture *fixture, const char *name)
{
    json_each_member (id, fixture->names)
        if (g_str_equal(json_text(fixture->names, id), name))
            return actions_get(fixture->queue.db, id, NULL);
    g_assert_not_reached();
}

/* The name of what the worker gets, or "". */
static const char *take(Fixture *fixture, const char *worker, const char *kind)
{
    g_autoptr(Transaction) transaction = db_begin(fixture->queue.db, NULL);
    g_auto(Dispatch) dispatch = {worker, kind};
    g_assert_true(dispatch_run(fixture->queue.db, &dispatch, NULL) && db_commit(transaction, NULL));
    return dispatch.grant ? json_text(fixture->names, dispatch.grant->id) : "";
}

static void expect_jobs(Fixture *fixture, const char *worker, Words names)
{
    strv_each (name, names)
        g_assert_cmpstr(take(fixture, worker, "job"), ==, name);
}

static void finish(Fixture *fixture, const char *name)
{
    g_autoptr(Transaction) transaction = db_begin(fixture->queue.db, NULL);
    g_autoptr(Action) action = find(fixture, name);
    g_assert_true(actions_finish(fixture->queue.db, action, "failed", NULL, NULL, NULL) &&
                  db_commit(transaction, NULL));
}

static void sweep_after(Fixture *fixture, int64_t time)
{
    g_assert_true(scheduler_sweep(&fixture->queue, g_get_real_time() + time, NULL));
}

static void expect_state(const Fixture *fixture, const char *name, const char *state, const char *message)
{
    g_autoptr(Action) action = find(fixture, name);
    g_assert_cmpstr(action->state, ==, state);
    g_assert_true(g_pattern_match_simple(message, action->message ? action->message : ""));
}

static void test_lapsed_leases_are_bounded(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "me", 0, WORDS("a"));
    for (int attempt = 0; attempt < 3; attempt++) {
        expect_jobs(fixture, "box", WORDS("a"));
        g_autoptr(Action) leased = find(fixture, "a");
        sweep_after(fixture, 0);
        expect_state(fixture, "a", "running", "");
        sweep_after(fixture, LEASE_TIME + 1);
        g_autoptr(Action) held = actions_find_held(fixture->queue.db, "box", leased->lease, NULL);
        g_assert_null(held->id);
    }
    expect_state(fixture, "a", "error", "*after 3 attempts*box*stopped answering");
    g_autoptr(GPtrArray) lanes = lanes_list(fixture->queue.db, NULL);
    g_assert_cmpuint(lanes->len, ==, 0);
}

static void test_work_without_a_worker_ends(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "me", 0, WORDS("a"));
    sweep_after(fixture, G_TIME_SPAN_MINUTE);
    sweep_after(fixture, 15 * G_TIME_SPAN_MINUTE);
    expect_state(fixture, "a", "queued", "");
    sweep_after(fixture, 17 * G_TIME_SPAN_MINUTE);
    expect_state(fixture, "a", "error", "no worker has offered " SELECTOR "*");
}

static void test_quiet_worker_gets_nothing(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "me", 0, WORDS("a"));
    workers_touch(fixture->queue.db, "box", g_get_real_time() - WORKER_QUIET - 1, NULL);
    expect_jobs(fixture, "box", WORDS(""));
    workers_touch(fixture->queue.db, "box", g_get_real_time(), NULL);
    expect_jobs(fixture, "box", WORDS("a"));
}

static void test_keys_share_the_slots(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "ci", 0, WORDS("c1", "c2", "c3", "c4", "c5"));
    expect_jobs(fixture, "box", WORDS("c1", "c2"));
    queue(fixture, "me", 0, WORDS("m1", "m2", "m3"));
    expect_jobs(fixture, "box", WORDS("m1", "m2", "c3", "m3", "c4"));
}

static void test_keys_take_turns_on_one_slot(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "ci", 0, WORDS("c1", "c2", "c3"));
    expect_jobs(fixture, "box", WORDS("c1"));
    finish(fixture, "c1");
    queue(fixture, "me", 0, WORDS("m1", "m2"));
    strv_each (name, WORDS("m1", "c2", "m2", "c3")) {
        expect_jobs(fixture, "box", WORDS(name));
        finish(fixture, name);
    }
}

static void test_merged_work_keeps_the_better_place(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "ci", 0, WORDS("c1", "c2", "c3", "c4", "both"));
    expect_jobs(fixture, "box", WORDS("c1"));
    queue(fixture, "me", 0, WORDS("both"));
    queue(fixture, "ci", 0, WORDS("both"));
    expect_jobs(fixture, "box", WORDS("both", "c2", "c3", "c4", ""));
}

static void test_jobs_leave_memory_for_units(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "me", 4, WORDS("a", "b", "c"));
    expect_jobs(fixture, "box", WORDS("a", "b", ""));
    strv_each (name, WORDS("u1", "u2"))
        submit(fixture, name, "unit", "me", &(Need){12 * GIB}, NULL);
    g_assert_cmpstr(take(fixture, "box", "unit"), ==, "u1");
    g_assert_cmpstr(take(fixture, "box", "unit"), ==, "");
    finish(fixture, "a");
    expect_jobs(fixture, "box", WORDS("c"));
}

static void test_one_worker_makes_room_for_a_large_job(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    add_worker(fixture, "twin", 16, false);
    add_worker(fixture, "tiny", 2, false);
    queue(fixture, "ci", 0, WORDS("c1", "c2", "c3", "c4", "c5", "c6"));
    expect_jobs(fixture, "box", WORDS("c1"));
    expect_jobs(fixture, "twin", WORDS("c2"));
    queue(fixture, "me", 12, WORDS("large"));
    expect_jobs(fixture, "tiny", WORDS("c3"));
    expect_jobs(fixture, "box", WORDS(""));
    expect_jobs(fixture, "twin", WORDS("c4"));
    sweep_after(fixture, 0);
    expect_jobs(fixture, "box", WORDS(""));
    finish(fixture, "c1");
    expect_jobs(fixture, "box", WORDS("large", ""));
}

static void test_hardware_counts_while_a_worker_has_it(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    strv_each (name, WORDS("a", "b"))
        submit(fixture, name, "job", "me", &(Need){.test = WORDS("gpu")}, NULL);
    add_worker(fixture, "gpu", 16, false);
    sweep_after(fixture, 0);
    expect_jobs(fixture, "box", WORDS(""));
    expect_jobs(fixture, "gpu", WORDS("a"));
    add_worker(fixture, "gpu", 16, true);
    sweep_after(fixture, 0);
    expect_jobs(fixture, "gpu", WORDS(""));
    expect_jobs(fixture, "box", WORDS("b"));
}

static void test_draining_worker_runs_only_its_own_units(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    queue(fixture, "me", 0, WORDS("a", "b"));
    expect_jobs(fixture, "box", WORDS("a"));
    g_autoptr(Action) job = find(fixture, "a");
    submit(fixture, "other", "unit", "me", &(Need){0}, NULL);
    submit(fixture, "own", "unit", "me", &(Need){0}, job);
    add_worker(fixture, "box", 16, true);
    expect_jobs(fixture, "box", WORDS(""));
    g_assert_cmpstr(take(fixture, "box", "unit"), ==, "own");
    g_assert_cmpstr(take(fixture, "box", "unit"), ==, "");
}

static void note_woken(void *owner, void *woken)
{
    g_string_append(woken, owner);
}

static void test_news_wakes_one_waiter_at_a_time(void)
{
    g_autoptr(GString) woken = g_string_new(NULL);
    Waiters *waiters = waiters_new(note_woken, woken);
    Waiter all[] = {{"a", -1, INT64_MAX}, {"b", -1, INT64_MAX}, {"c", -1, INT64_MAX}};
    const char *topic = TOPIC_FOR_ONE "work", *topics = "other\n" TOPIC_FOR_ONE "work";
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        waiters_watch(waiters, &all[i], topics);
        g_assert_true(waiters_park(waiters, &all[i]));
    }
    /* Nobody can use it: each looks once. */
    waiters_notify(waiters, topic);
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        g_assert_cmpuint(woken->len, ==, i + 1);
        waiters_watch(waiters, &all[i], topics);
        waiters_settle(waiters, &all[i], WORDS(topic));
        g_assert_true(waiters_park(waiters, &all[i]));
    }
    g_assert_cmpstr(woken->str, ==, "abc");
    /* The first leaves without a look, and the second takes all that there is. */
    waiters_notify(waiters, topic);
    waiters_leave(waiters, &all[0]);
    waiters_watch(waiters, &all[1], topics);
    waiters_settle(waiters, &all[1], WORDS("other"));
    waiters_leave(waiters, &all[1]);
    g_assert_cmpstr(woken->str, ==, "abcab");
    waiters_leave(waiters, &all[2]);
    waiters_free(waiters);
}

static void test_news_during_a_look_is_not_lost(void)
{
    g_autoptr(GString) woken = g_string_new(NULL);
    Waiters *waiters = waiters_new(note_woken, woken);
    Waiter looking = {"a", -1, INT64_MAX}, late = {"b", -1, INT64_MAX};
    const char *topic = TOPIC_FOR_ONE "work";
    uint64_t mark = waiters_last_news(waiters);
    waiters_notify(waiters, topic);
    waiters_watch(waiters, &looking, topic);
    waiters_watch(waiters, &late, topic);
    waiters_catch_up(waiters, &late, mark);
    g_assert_false(waiters_park(waiters, &late));

    waiters_watch(waiters, &late, topic);
    g_assert_true(waiters_park(waiters, &late));
    waiters_notify(waiters, topic);
    waiters_settle(waiters, &looking, WORDS("other"));
    waiters_leave(waiters, &looking);
    g_assert_cmpstr(woken->str, ==, "b");
    waiters_leave(waiters, &late);
    waiters_free(waiters);
}

static void test_newer_database_is_refused(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_assert_true(db_run(fixture->queue.db, NULL, "INSERT INTO migrations (version) VALUES (9999)"));
    g_assert_null(db_open(fixture->path, &error));
    g_assert_nonnull(strstr(error->message, "upgrade accelfarmd"));
}

int main(int argc, char **argv)
{
    static const struct {
        const char *path;
        void (*run)(Fixture *fixture, const void *data);
    } tests[] = {
        {"/scheduler/lapsed-leases-are-bounded", test_lapsed_leases_are_bounded},
        {"/scheduler/work-without-a-worker-ends", test_work_without_a_worker_ends},
        {"/scheduler/quiet-worker-gets-nothing", test_quiet_worker_gets_nothing},
        {"/scheduler/keys-share-the-slots", test_keys_share_the_slots},
        {"/scheduler/keys-take-turns-on-one-slot", test_keys_take_turns_on_one_slot},
        {"/scheduler/merged-work-keeps-the-better-place", test_merged_work_keeps_the_better_place},
        {"/scheduler/jobs-leave-memory-for-units", test_jobs_leave_memory_for_units},
        {"/scheduler/one-worker-makes-room-for-a-large-job", test_one_worker_makes_room_for_a_large_job},
        {"/scheduler/hardware-counts-while-a-worker-has-it", test_hardware_counts_while_a_worker_has_it},
        {"/scheduler/draining-worker-runs-only-its-own-units", test_draining_worker_runs_only_its_own_units},
        {"/db/newer-database-is-refused", test_newer_database_is_refused},
    };
    g_test_init(&argc, &argv, NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(tests); i++)
        g_test_add(tests[i].path, Fixture, NULL, set_up, tests[i].run, tear_down);
    g_test_add_func("/waiters/news-wakes-one-at-a-time", test_news_wakes_one_waiter_at_a_time);
    g_test_add_func("/waiters/news-during-a-look", test_news_during_a_look_is_not_lost);
    return g_test_run();
}
