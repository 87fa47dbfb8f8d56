#include "server/sources/declaration.h"

#include "server/sources/environment_file.h"

#include <string.h>

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-"
#define CONSTRAINT "[\\w .*+!<>=~|,()-]*"
#define BRACKET "(?:version|build|build_number)=(?:'" CONSTRAINT "'|\"" CONSTRAINT "\"|[\\w.*+!<>=~|-]+)"

/* micromamba would also take an address, a file or an option, and so leave the allowed channels. */
static const char spec_pattern[] = "^(?!.*\\.(?:conda|bz2|whl|gz|ya?ml|txt|lock|json)\\b)(?:" CHANNEL_PATTERN "::)?"
                                   "\\w" CONSTRAINT "(?:\\[" BRACKET "(?:, ?" BRACKET ")*\\])?\\z";

static const struct {
    const char *recipe;
    Words tools;
} recipes[] = {
    /* CMake 4 refuses the many projects that name a version before 3.5. */
    {"cmake", WORDS("cmake<4", "ninja", "make")},
    {"meson", WORDS("meson", "ninja", "pkg-config")},
    {"autotools", WORDS("autoconf", "automake", "libtool", "make", "diffutils")},
    {"make", WORDS("make")},
    {"wheel", WORDS("python", "ninja")},
};

const char *spec_without_channel(const char *spec)
{
    const char *end = strstr(spec, "::");
    return end ? end + strlen("::") : spec;
}

const char *spec_find(Words specs, const char *name)
{
    strv_each (spec, specs) {
        const char *bare = spec_without_channel(spec);
        if (strspn(bare, NAME_CHARACTERS) == strlen(name) && g_ascii_strncasecmp(bare, name, strlen(name)) == 0)
            return bare;
    }
    return NULL;
}

const char *declaration_file(const json_t *settings)
{
    return json_text(json_object_get(settings, "environment"), "conda");
}

bool declaration_needs_recipe(const json_t *settings)
{
    return !json_text(json_object_get(settings, "environment"), "image");
}

static GStrv finish(GPtrArray *list)
{
    return list->len ? g_strdupv((char **)text_list_words(list)) : NULL;
}

static GStrv list_tools(const json_t *settings, const char *recipe, Words specs)
{
    g_autoptr(GPtrArray) wanted = text_list_of(WORDS("bash", "coreutils", "sed", "grep", "gawk", "findutils"));
    for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++)
        if (g_str_equal(recipes[i].recipe, recipe))
            text_list_extend(wanted, recipes[i].tools);
    if (json_flag(settings, "commit_info"))
        text_list_add_once(wanted, "git");
    g_autoptr(GPtrArray) tools = text_list_new();
    list_each (const char, tool, wanted) {
        g_autofree char *name = g_strndup(tool, strspn(tool, NAME_CHARACTERS));
        if (!spec_find(specs, name))
            text_list_add_once(tools, tool);
    }
    return finish(tools);
}

static bool add_specs(Declaration *declaration, const GPtrArray *specs, GPtrArray *channels, GError **error)
{
    if (channels->len == 0)
        text_list_add_once(channels, DEFAULT_CHANNEL);
    g_autoptr(GRegex) valid = g_regex_new(spec_pattern, G_REGEX_RAW, 0, NULL);
    g_autoptr(GPtrArray) sorted = text_sorted(text_list_words(specs), specs->len);
    strv_each (spec, sorted->pdata) {
        if (strlen(spec) > 256 || !g_regex_match(valid, spec, 0, NULL))
            return fail(error, FARM_ERROR_INVALID,
                        "'%.256s' is no conda spec; write [CHANNEL::]NAME[=VERSION[=BUILD]], such as python=3.12",
                        spec);
        g_autofree char *channel = strstr(spec, "::") ? g_strndup(spec, strcspn(spec, ":")) : NULL;
        if (channel)
            text_list_add_once(channels, channel);
        declaration->cuda |= strstr(spec, "cuda") || strstr(spec, "gpu");
    }
    declaration->conda = g_strdupv((char **)sorted->pdata);
    declaration->channels = finish(channels);
    return specs->len <= MAX_PACKAGES ||
           fail(error, FARM_ERROR_INVALID, "an environment may have %d packages", MAX_PACKAGES);
}

Declaration *declaration_read(const json_t *settings, const char *recipe, GBytes *file, GError **error)
{
    const json_t *given = json_object_get(settings, "environment");
    g_autoptr(GPtrArray) specs = json_to_words(json_object_get(given, "conda"));
    g_autoptr(GPtrArray) channels = json_to_words(json_object_get(given, "channels"));
    if (file && !environment_file_read(file, declaration_file(settings), specs, channels, error))
        return NULL;
    g_autoptr(Declaration) declaration = shape_new(&declaration_shape);
    declaration->image = g_strdup(json_text(given, "image"));
    if (specs->len == 0)
        return g_steal_pointer(&declaration);
    declaration->cuda = g_str_equal(json_text(settings, "target"), "cuda");
    if (!declaration->image)
        declaration->tools = list_tools(settings, recipe, text_list_words(specs));
    return add_specs(declaration, specs, channels, error) ? g_steal_pointer(&declaration) : NULL;
}
