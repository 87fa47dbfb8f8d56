/* An input that starts with a brace is a unit's whole record, and any other is an observation alone. */
#include "common/observe/record.h"
#include "tests/fuzz/fuzz.h"

static void check_observation(GArray *entries)
{
    for (unsigned i = 0; i < entries->len; i++) {
        g_autofree char *path = seen_path(&g_array_index(entries, Seen, i));
        g_assert_true(*path == '/');
    }
    g_autoptr(GString) encoded = g_string_new(NULL);
    observation_encode(entries, encoded);
    g_autoptr(GArray) again = observation_decode(encoded->str, encoded->len, NULL);
    g_assert_cmpuint(again->len, ==, entries->len);
    for (unsigned i = 0; i < entries->len; i++) {
        const Seen *before = &g_array_index(entries, Seen, i), *after = &g_array_index(again, Seen, i);
        g_assert_true(before->kind == after->kind && before->toolchain == after->toolchain);
        g_assert_cmpstr(before->folder, ==, after->folder);
        g_assert_cmpstr(before->name, ==, after->name);
        g_assert_cmpstr(before->value, ==, after->value);
    }
}

static void check_record(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) bytes = g_bytes_new_static(data, size);
    Digest digest;
    g_assert_true(store_put(fuzz_store(), bytes, &digest, NULL));
    g_autoptr(Record) record = record_load(fuzz_store(), &digest, &error);
    store_remove(fuzz_store(), &digest);
    fuzz_check_outcome(record, error);
    if (!record)
        return;
    check_observation(record->seen);
    list_each (const Output, output, record->result->outputs)
        fuzz_check_inside(output->path);
    /* These become file names in a store. */
    g_autoptr(GPtrArray) blobs = record_blobs(record->result);
    for (unsigned i = 0; i < blobs->len; i++)
        g_assert_true(digest_parse(blobs->pdata[i], &digest));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size > 0 && *data == '{') {
        check_record(data, size);
        return 0;
    }
    g_autoptr(GError) error = NULL;
    g_autoptr(GArray) entries = observation_decode((const char *)data, size, &error);
    fuzz_check_outcome(entries, error);
    if (entries)
        check_observation(entries);
    return 0;
}
