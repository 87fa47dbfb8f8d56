#include "workers/recipes/recipes.h"

static const Recipe recipes[] = {
    {"sources", WORDS("sources", "exclude", "produce", "embed"), recipe_sources},
    {"cmake", WORDS("options", "goals"), recipe_cmake},
    {"meson", WORDS("options", "goals"), recipe_meson},
    {"autotools", WORDS("options", "goals"), recipe_autotools},
    {"make", WORDS("options", "goals"), recipe_make},
    {"script", WORDS(NULL), NULL},
};

const Recipe *recipes_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++)
        if (g_str_equal(recipes[i].name, name))
            return &recipes[i];
    return NULL;
}
