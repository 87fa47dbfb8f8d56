#include "workers/summary/junit.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(Junit) junit = junit_new();
    g_autoptr(GError) error = NULL;
    bool is_whole = junit_read(junit, (const char *)data, size, &error);
    g_assert_true(is_whole == !error);
    g_autoptr(json_t) tests = junit_results(junit);
    if (!tests)
        return 0;
    const json_t *cases = json_object_get(tests, "cases");
    g_assert_cmpint(json_array_size(cases), <=,
                    json_int(tests, "passed") + json_int(tests, "failed") + json_int(tests, "skipped"));
    json_each (test, cases)
        g_assert_true(json_text(test, "name") && json_text(test, "state"));
    fuzz_check_travels(tests);
    return 0;
}
