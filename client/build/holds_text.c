#include "client/build/holds_text.h"

#define KERNELS_SHOWN 3

static void add_list(GPtrArray *parts, const json_t *list)
{
    g_autoptr(GPtrArray) words = json_to_words(list);
    if (words->len > 0)
        g_ptr_array_add(parts, text_join(" ", text_list_words(words)));
}

static void add_kernels(GPtrArray *parts, const json_t *holds)
{
    int64_t count = json_int(holds, "kernel_count");
    if (count == 0)
        return;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" G_GINT64_FORMAT " kernel%s:", count, count == 1 ? "" : "s");
    json_each (name, json_object_get(holds, "kernels"))
        if (name_index < KERNELS_SHOWN && json_is_string(name))
            g_string_append_printf(text, " %.60s", json_string_value(name));
    g_ptr_array_add(parts, g_string_free(g_string_append(text, count > KERNELS_SHOWN ? " ..." : ""), false));
}

char *holds_text(const json_t *holds)
{
    g_autoptr(GPtrArray) parts = text_list_new();
    add_list(parts, json_object_get(holds, "machines"));
    if (json_text(holds, "instruction_set"))
        g_ptr_array_add(parts, g_strdup(json_text(holds, "instruction_set")));
    if (json_text(holds, "glibc"))
        g_ptr_array_add(parts, g_strconcat("needs glibc ", json_text(holds, "glibc"), NULL));
    add_list(parts, json_object_get(holds, "gpu_archs"));
    add_kernels(parts, holds);
    g_autofree char *line = text_join(", ", text_list_words(parts));
    return text_printable(line);
}
