#include "common/project/job_settings.h"

#include "common/base/path.h"
#include "common/project/manifest.h"

#include <string.h>

/* clang-format off */
static const Shape embed_shape = SHAPE(EmbedSettings, "'embed'",
    MEMBER(EmbedSettings, minify, AS_FLAG),
    MEMBER(EmbedSettings, namespace, AS_TEXT));

static const Shape settings_shape = SHAPE(JobSettings, "a job's settings",
    MEMBERS(JobSettings, AS_TEXT, name, build_type, build_dir, memory, pattern),
    MEMBERS(JobSettings, AS_WORDS, arch, sources, exclude, include, defines, link, features, produce, options, goals,
            prepare, steps, outputs, reports, host_tools, test),
    MEMBER(JobSettings, env, AS_MAP),
    MEMBER(JobSettings, embed, AS_STRUCT, .shape = &embed_shape),
    MEMBER(JobSettings, timeout, AS_NUMBER),
    MEMBER(JobSettings, flags, AS_JSON),
    MEMBER(JobSettings, files, AS_LIST, .shape = &settings_shape));
/* clang-format on */

static json_t *overlay(const json_t *settings, json_t *changes, const char *pattern, Words default_arch)
{
    json_t *json = json_pack("{s{} ss*}", "env", "pattern", pattern);
    json_object_update(json, (json_t *)settings);
    json_object_update(json, changes);
    json_object_set_new(json, "files", json_array());
    if (!json_array_size(json_object_get(json, "arch")))
        json_object_set_new(json, "arch", json_from_words(manifest_has_feature(json, "sycl") ? NULL : default_arch));
    return json;
}

JobSettings *job_settings_decode(const json_t *settings, Words default_arch, GError **error)
{
    const json_t *files = json_object_get(settings, "files");
    g_autoptr(json_t) json = overlay(settings, NULL, NULL, default_arch);
    json_each_member (pattern, files)
        json_array_append_new(json_object_get(json, "files"),
                              overlay(settings, json_object_get(files, pattern), pattern, default_arch));
    return shape_decode(&settings_shape, json, error);
}

const JobSettings *job_settings_for(const JobSettings *settings, const char *path)
{
    const JobSettings *best = NULL;
    list_each (const JobSettings, own, settings->files)
        if ((!best || strlen(own->pattern) > strlen(best->pattern)) && path_matches(own->pattern, path))
            best = own;
    return best ? best : settings;
}

void job_settings_add_flags(const JobSettings *settings, GPtrArray *words, const char *language)
{
    strv_each (key, WORDS("all", language))
        g_ptr_array_extend_and_steal(words, json_to_words(json_object_get(settings->flags, key)));
}
