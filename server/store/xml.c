#include "server/store/xml.h"

#include "common/base/text.h"

typedef struct {
    const char *element;
    GPtrArray *texts;
} Search;

static void on_text(GMarkupParseContext *parser, const char *text, size_t size, void *context,
                    GError **error G_GNUC_UNUSED)
{
    const Search *search = context;
    if (g_strcmp0(g_markup_parse_context_get_element(parser), search->element) == 0)
        g_ptr_array_add(search->texts, g_strndup(text, size));
}

GPtrArray *xml_texts(const GString *document, const char *element)
{
    static const GMarkupParser callbacks = {.text = on_text};
    Search search = {element, text_list_new()};
    g_autoptr(GMarkupParseContext) parser = g_markup_parse_context_new(&callbacks, 0, &search, NULL);
    g_markup_parse_context_parse(parser, document->str, (gssize)document->len, NULL);
    return search.texts;
}
