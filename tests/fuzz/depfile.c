#include "client/launcher/depfile.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *rules = fuzz_text(data, size);
    g_autoptr(GBytes) text = g_bytes_new_static(data, size);
    g_autoptr(GString) unchanged = depfile_adapt(text, NULL);
    g_autoptr(GString) stamped = depfile_adapt(text, "/cache/a stamp");
    g_assert_true(!*rules || g_str_has_suffix(stamped->str, "\n/cache/a\\ stamp:\n"));
    /* With nothing to replace, at most the last line's end is added. */
    g_assert_true(g_str_has_prefix(unchanged->str, rules));
    g_assert_cmpuint(unchanged->len, <=, strlen(rules) + 1);
    return 0;
}
