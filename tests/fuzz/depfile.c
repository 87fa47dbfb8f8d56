#include "client/launcher/depfile.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree char *rules = fuzz_text(data, size);
    g_autoptr(GBytes) text = g_bytes_new_static(data, size);
    g_autoptr(GString) stamped = depfile_adapt(text, "/cache/a stamp");
    g_assert_true(!*rules || g_str_has_suffix(stamped->str, "\n/cache/a\\ stamp:\n"));
    return 0;
}
