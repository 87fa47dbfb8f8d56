#include "common/project/manifest.h"
#include "common/project/target.h"
#include "tests/fuzz/fuzz.h"

static void check_path(const char *path)
{
    if (path && !g_str_equal(path, "."))
        fuzz_check_inside(path);
}

static void check_settings(const json_t *manifest, const char *name)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(json_t) settings = manifest_settings(manifest, name, &error);
    fuzz_check_outcome(settings, error);
    if (!settings)
        return;
    g_assert_nonnull(target_find(json_text(settings, "target")));
    check_path(json_text(settings, "subdir"));
    strv_each (key, WORDS("sources", "exclude", "outputs"))
        json_each (path, json_object_get(settings, key))
            check_path(json_string_value(path));
    json_each (dependency, json_object_get(settings, "deps"))
        check_path(json_text(dependency, "path"));
    /* The daemon reads again what a client sends it. */
    g_autoptr(json_t) again = manifest_read(settings, NULL);
    g_assert_true(json_equal(settings, again));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GError) error = NULL;
    g_autoptr(GBytes) text = g_bytes_new_static(data, size);
    g_autoptr(json_t) saved = json_parse_saved(text, MANIFEST_NAME, &error);
    g_autoptr(json_t) manifest = saved ? manifest_read(saved, &error) : NULL;
    fuzz_check_outcome(manifest, error);
    if (!manifest)
        return 0;
    g_autoptr(json_t) again = manifest_read(manifest, NULL);
    g_assert_true(json_equal(manifest, again));
    check_settings(manifest, "cuda");
    json_each_member (name, json_object_get(manifest, "targets"))
        check_settings(manifest, name);
    return 0;
}
