#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/db/keys.h"
#include "server/sources/mirror.h"
#include "server/store/shares.h"
#include "server/upkeep/retention.h"
#include "tests/unit/scratch.h"

#include <unistd.h>

static void test_division(void)
{
    static const struct {
        const char *sizes;
        int64_t room;
        const char *excess;
    } cases[] = {
        {"{}", 100, "{}"},
        {"{\"a/\":40,\"a/main\":60}", 100, "{}"},
        {"{\"a/\":10,\"a/main\":50,\"a/pr\":90}", 100, "{\"a/pr\":50}"},
        {"{\"a/\":90,\"a/main\":90,\"a/pr\":90}", 100, "{\"a/\":50,\"a/main\":50,\"a/pr\":70}"},
        {"{\"a/main\":60,\"a/p\":30,\"a/q\":30,\"a/r\":30,\"a/s\":1}", 100, "{\"a/p\":17,\"a/q\":17,\"a/r\":17}"},
        {"{\"a/pr\":50,\"a-b/\":40,\"a-b/main\":40}", 100, "{\"a-b/\":15,\"a-b/main\":15}"},
        {"{\"a/main\":30,\"a/x/main\":90}", 100, "{\"a/x/main\":20}"},
        {"{\"a/main\":5}", -1, "{\"a/main\":5}"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autoptr(json_t) sizes = json_loads(cases[i].sizes, 0, NULL);
        g_autoptr(json_t) rows = shares_rows(sizes);
        g_autoptr(json_t) excess = shares_excess(rows, cases[i].room);
        g_autofree char *found = json_canonical(excess);
        g_assert_cmpstr(found, ==, cases[i].excess);
    }
}

static void add_jobs(Db *db, const char *namespace, const char *scope, int first, int count)
{
    g_autofree char *key = shares_party(namespace, scope);
    g_assert_true(keys_add(db, &(Key){key, namespace, scope, "build", scope, 0, "key"}, NULL));
    g_autoptr(Transaction) transaction = db_begin(db, NULL);
    for (int time = first; time < first + count; time++)
        g_assert_true(db_run(db, NULL,
                             "INSERT INTO jobs (id, namespace, public_key, key_name, name, target, source_json,"
                             " action_id, cached, state, patience, watched_at, created_at)"
                             " VALUES ($1, $2, $3, $3, '', '', '{}', '', 1, 'succeeded', 0, 0, $1)",
                             INT(time), TEXT(namespace), TEXT(key)));
    g_assert_true(db_commit(transaction, NULL));
}

static void test_a_flood_of_jobs_pushes_out_its_own(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autofree char *path = path_join(scratch, "farm.db");
    g_autoptr(Db) db = db_open(path, NULL);
    add_jobs(db, "a", "main", 1, 10);
    add_jobs(db, "b", "main", 11, 10);
    add_jobs(db, "b", "pr", 21, 2500);
    g_assert_true(retention_trim_jobs(db, 0, 100, NULL));
    g_autoptr(json_t) kept = db_rows(
        db, NULL, "SELECT COUNT(*) AS n, MIN(created_at) AS oldest FROM jobs GROUP BY key_name ORDER BY key_name");
    g_autofree char *found = json_canonical(kept);
    g_assert_cmpstr(found, ==, "[{\"n\":10,\"oldest\":1},{\"n\":10,\"oldest\":11},{\"n\":80,\"oldest\":2441}]");
}

static void test_mirrors_give_way_within_their_namespace(void)
{
    g_autoptr(Scratch) scratch = scratch_new();
    g_autoptr(GPtrArray) mirrors = text_list_new();
    for (int i = 0; i < 5; i++) {
        char *mirror = path_join(scratch, digest_of(&i, sizeof i).hex);
        g_autofree char *label = path_join(mirror, MIRROR_NAMESPACE);
        g_ptr_array_add(mirrors, mirror);
        g_assert_cmpint(mkdir(mirror, 0700), ==, 0);
        g_assert_cmpint(symlink(i == 0 ? "quiet" : "busy", label), ==, 0);
        g_assert_cmpint(utimensat(AT_FDCWD, mirror, (struct timespec[]){{i, 0}, {i, 0}}, 0), ==, 0);
    }
    retention_trim_mirrors(scratch, G_TIME_SPAN_DAY, 30 * G_TIME_SPAN_DAY,
                           fs_measure(mirrors->pdata[0], INT64_MAX) * 7 / 2);
    for (int i = 0; i < 5; i++)
        g_assert_cmpint(g_file_test(mirrors->pdata[i], G_FILE_TEST_EXISTS), ==, i != 1 && i != 2);
}

int main(int argc, char **argv)
{
    g_test_init(&argc, &argv, NULL);
    g_test_add_func("/shares/division", test_division);
    g_test_add_func("/shares/a-flood-of-jobs-pushes-out-its-own", test_a_flood_of_jobs_pushes_out_its_own);
    g_test_add_func("/shares/mirrors-give-way-within-their-namespace", test_mirrors_give_way_within_their_namespace);
    return g_test_run();
}
