/* The input is an action's result, and also every tree that it names. The two functions of entries.h that the parser
 * calls are defined here, so that no database is needed: a blob is there unless its digest starts with 0. */
#include "server/ci_cache/bazel.h"
#include "common/base/fs.h"
#include "tests/fuzz/fuzz.h"

#include <sys/mman.h>
#include <unistd.h>

static int input = -1;
static bool missed;

static bool look_up(const char *key)
{
    Digest digest;
    g_assert_true(g_str_has_prefix(key, "cas/") && digest_parse(key + strlen("cas/"), &digest));
    missed |= *digest.hex == '0';
    return *digest.hex != '0';
}

bool entries_has(const Shelf *shelf G_GNUC_UNUSED, const char *key, bool *found, GError **error G_GNUC_UNUSED)
{
    *found = look_up(key);
    return true;
}

int entries_open(const Shelf *shelf G_GNUC_UNUSED, const char *key, EntryCheck *check G_GNUC_UNUSED,
                 int64_t *size G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
    return look_up(key) ? dup(input) : -1;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    input = memfd_create("result", 0);
    missed = false;
    bool whole;
    g_assert_true(fs_write_all(input, data, size, "result", NULL));
    g_assert_true(bazel_check_result(&(Shelf){0}, input, &whole, NULL));
    g_assert_true(whole == !missed);
    fd_close(&input);
    return 0;
}
