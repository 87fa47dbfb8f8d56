#include "workers/summary/summary.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(json_t) summary = summary_of(size > 0 && *data == '/' ? "kernel.ptx" : "code", data, size);
    if (!summary)
        return 0;
    g_assert_cmpuint(json_array_size(json_object_get(summary, "machines")), >, 0);
    g_assert_cmpint(json_int(summary, "kernel_count"), >=, json_array_size(json_object_get(summary, "kernels")));
    /* It travels in the job's result, which one odd name must not spoil. */
    g_autofree char *text = json_canonical(summary);
    g_autoptr(json_t) again = json_parse(text, strlen(text), "a summary", NULL);
    g_assert_true(json_equal(summary, again));
    return 0;
}
