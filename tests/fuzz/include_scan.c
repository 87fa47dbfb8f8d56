#include "client/launcher/include_scan.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GPtrArray) names = include_scan((const char *)data, size);
    strv_each (name, names->pdata) {
        g_assert_true(*name && !strchr(name, '\n'));
        g_assert_nonnull(memmem(data, size, name, strlen(name)));
    }
    /* Nothing on earlier lines hides a directive. */
    g_autoptr(GString) longer = g_string_new_len((const char *)data, (gssize)size);
    g_string_append(longer, "\n#include <last.h>\n");
    g_autoptr(GPtrArray) more = include_scan(longer->str, longer->len);
    g_assert_cmpuint(more->len, ==, names->len + 1);
    g_assert_cmpstr(more->pdata[names->len], ==, "last.h");
    return 0;
}
