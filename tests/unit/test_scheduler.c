/* What takes minutes of real time: the sweep is told what time it is. */
#include "server/db/workers.h"
#include "server/scheduler.h"
#include "tests/unit/scratch.h"

typedef struct {
    Farm farm;
    Scratch *folder;
    char *path;
    json_t *action;
} Fixture;

static void set_up(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    fixture->folder = scratch_new();
    fixture->path = g_build_filename(fixture->folder, "farm.db", NULL);
    Db *db = fixture->farm.db = db_open(fixture->path, NULL);
    g_autoptr(json_t) toolchains = json_pack("[{ss ss ss}]", "target", "cuda", "name", "nvcc", "version", "13");
    g_autoptr(Transaction) transaction = db_begin(db, NULL);
    g_assert_true(workers_register(db, &(Registration){"w", "default", "key", "box", 1, toolchains}, NULL));
    fixture->action =
        actions_add(db, &(NewAction){"default", "job", "cuda/nvcc@13", toolchains, digest_of("", 0)}, NULL);
    g_assert_true(db_commit(transaction, NULL));
}

static void tear_down(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    json_decref(fixture->action);
    db_free(fixture->farm.db);
    g_free(fixture->path);
    scratch_free(fixture->folder);
}

static void expect_state(const Fixture *fixture, const char *state, const char *message)
{
    g_autoptr(json_t) action = actions_get(fixture->farm.db, json_text(fixture->action, "id"), NULL);
    g_assert_cmpstr(json_text(action, "state"), ==, state);
    g_assert_true(g_pattern_match_simple(message, json_text_or(action, "message", "")));
}

static void test_lapsed_leases_are_bounded(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    Db *db = fixture->farm.db;
    g_autoptr(json_t) worker = workers_touch(db, "w", "key", NULL);
    for (int attempt = 0; attempt < 3; attempt++) {
        expect_state(fixture, "queued", "");
        Transaction *transaction = db_begin(db, NULL);
        g_autoptr(json_t) leased = actions_lease(db, worker, "job", NULL);
        db_commit(transaction, NULL);
        db_end(transaction);
        g_assert_true(scheduler_sweep(&fixture->farm, g_get_real_time(), NULL));
        expect_state(fixture, "running", "");
        g_assert_true(scheduler_sweep(&fixture->farm, g_get_real_time() + LEASE_TIME + 1, NULL));
        g_assert_true(json_is_null(actions_renew(db, "w", json_text(leased, "lease"), NULL)));
    }
    expect_state(fixture, "error", "*after 3 attempts*box*stopped answering");
}

static void test_work_without_a_worker_ends(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    g_assert_true(scheduler_sweep(&fixture->farm, g_get_real_time() + 14 * G_TIME_SPAN_MINUTE, NULL));
    expect_state(fixture, "queued", "");
    g_assert_true(scheduler_sweep(&fixture->farm, g_get_real_time() + 16 * G_TIME_SPAN_MINUTE, NULL));
    expect_state(fixture, "error", "no worker has offered cuda/nvcc@13*");
}

static void test_newer_database_is_refused(Fixture *fixture, const void *data G_GNUC_UNUSED)
{
    g_autoptr(GError) error = NULL;
    g_assert_true(db_run(fixture->farm.db, NULL, "INSERT INTO migrations (version) VALUES (9999)"));
    g_assert_null(db_open(fixture->path, &error));
    g_assert_nonnull(strstr(error->message, "upgrade accelfarmd"));
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add("/scheduler/lapsed-leases-are-bounded", Fixture, NULL, set_up, test_lapsed_leases_are_bounded,
               tear_down);
    g_test_add("/scheduler/work-without-a-worker-ends", Fixture, NULL, set_up, test_work_without_a_worker_ends,
               tear_down);
    g_test_add("/db/newer-database-is-refused", Fixture, NULL, set_up, test_newer_database_is_refused, tear_down);
    return g_test_run();
}
