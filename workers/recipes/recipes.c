#include "workers/recipes/recipes.h"

static const Recipe recipes[] = {
    {"sources", WORDS("sources", "exclude", "produce", "embed"), recipe_sources},
    {"script", WORDS(NULL), NULL},
};

const Recipe *recipes_find(const char *name)
{
    for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++)
        if (g_str_equal(recipes[i].name, name))
            return &recipes[i];
    return NULL;
}
