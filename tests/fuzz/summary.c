#include "workers/summary/summary.h"
#include "tests/fuzz/fuzz.h"

static GMappedFile *map_member(const char *name G_GNUC_UNUSED, void *context G_GNUC_UNUSED)
{
    return g_mapped_file_new("/bin/true", false, NULL);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    const char *name = size == 0 ? "code" : *data == '/' ? "kernel.ptx" : *data == 'P' ? "code.whl" : "code";
    g_autoptr(json_t) summary = summary_with_members(name, data, size, &(MemberFiles){map_member});
    if (!summary)
        return 0;
    g_assert_cmpuint(json_array_size(json_object_get(summary, "machines")), >, 0);
    g_assert_cmpint(json_int(summary, "kernel_count"), >=, json_array_size(json_object_get(summary, "kernels")));
    fuzz_check_travels(summary);
    return 0;
}
