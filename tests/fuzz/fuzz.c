#include "tests/fuzz/fuzz.h"

#include "tests/unit/scratch.h"

static Scratch *scratch;
static Store *store;

char *fuzz_text(const uint8_t *data, size_t size)
{
    return g_strndup(size ? (const char *)data : "", size);
}

static void remove_store(void)
{
    store_free(store);
    scratch_free(scratch);
}

Store *fuzz_store(void)
{
    if (!store) {
        scratch = scratch_new();
        store = store_open(scratch, NULL);
        g_assert_nonnull(store);
        atexit(remove_store);
    }
    return store;
}

void fuzz_check_outcome(const void *result, const GError *error)
{
    g_assert_true(!result != !error);
    g_assert_true(!error || *error->message);
}

void fuzz_check_inside(const char *path)
{
    g_autofree char *joined = g_strconcat("/root/", path, NULL);
    g_autofree char *resolved = g_canonicalize_filename(joined, NULL);
    g_assert_cmpstr(resolved, ==, joined);
}

void fuzz_check_travels(const json_t *value)
{
    g_autofree char *text = json_canonical(value);
    g_autoptr(json_t) again = json_parse(text, strlen(text), "a result", NULL);
    g_assert_true(json_equal(value, again));
}
