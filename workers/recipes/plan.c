#include "workers/recipes/plan.h"

#include "common/base/path.h"

#include <string.h>

bool plan_wants(const Plan *plan, const char *kind)
{
    return text_is_among(kind, plan->produce);
}

bool plan_wants_objects(const Plan *plan)
{
    return plan_wants(plan, "objects") || plan_wants(plan, "static") || plan_wants(plan, "shared") ||
           plan_wants(plan, "executable");
}

void plan_append_command(GString *line, Words words)
{
    if (line->len > 0)
        g_string_append(line, " &&");
    text_append_words(line, words);
}

/* ninja has no way to write a line break, so the shell gets it from a variable. It can only occur in single quotes. */
static void add_variable(Plan *plan, const char *name, const char *value)
{
    g_autoptr(GString) escaped = g_string_new(value);
    g_string_replace(escaped, "\n", "'\"$ACCELFARM_LF\"'", 0);
    g_string_replace(escaped, "\r", "'\"$ACCELFARM_CR\"'", 0);
    g_string_replace(escaped, "$", "$$", 0);
    g_string_append_printf(plan->ninja, "  %s = %s\n", name, escaped->str);
}

void plan_add_line(Plan *plan, const char *title, Words outputs, Words inputs, const char *line)
{
    g_autofree char *written = text_join(" ", outputs);
    g_autofree char *read = text_join(" ", inputs ? inputs : WORDS(NULL));
    g_autofree char *shown = text_printable(title);
    g_string_append_printf(plan->ninja, "build %s: run %s\n", written, read);
    add_variable(plan, "title", shown);
    add_variable(plan, "line", line);
}

void plan_add(Plan *plan, const char *title, const char *output, Words inputs, const GPtrArray *command)
{
    g_autoptr(GString) line = g_string_new(NULL);
    plan_append_command(line, text_list_words(command));
    plan_add_line(plan, title, WORDS(output), inputs, line->str);
}

void plan_deliver(Plan *plan, const char *kind, const char *file, const char *format, ...)
{
    if (!plan_wants(plan, kind))
        return;
    g_autoptr(GString) destination = g_string_new(LAYOUT_PREFIX "/");
    va_list args;
    va_start(args, format);
    g_string_append_vprintf(destination, format, args);
    va_end(args);
    job_add_command(plan->job, WORDS("deliver", file, destination->str));
    text_list_add_once(plan->delivered, kind);
}

void plan_add_object(Plan *plan, GPtrArray *list, const Source *source, const char *object, const char *suffix)
{
    text_list_extend(list, WORDS(object));
    plan_deliver(plan, "objects", object, "%s%s", source->stem, suffix);
}

void plan_note_command(Plan *plan, const Source *source, const GPtrArray *command)
{
    json_array_append_new(plan->commands, json_pack("{ss so so}", "directory", job_variable(plan->job, "BUILD"), "file",
                                                    json_from_bytes(source->absolute), "arguments",
                                                    json_from_words(text_list_words(command))));
}

void plan_compile(Plan *plan, const Source *source, GPtrArray *command)
{
    g_autofree char *object = g_strconcat(source->id, ".o", NULL);
    traits_ask(plan->job->traits, command, ASK_COMPILE, NULL);
    text_list_extend(command, WORDS(source->absolute));
    traits_ask(plan->job->traits, command, ASK_OUTPUT, object);
    plan_note_command(plan, source, command);
    g_ptr_array_insert(command, 0, g_strdup(LAYOUT_LAUNCHER));
    plan_add(plan, source->path, object, text_list_words(source->after), command);
    plan_add_object(plan, plan->objects, source, object, ".o");
}

char *plan_write_includer(const Plan *plan, const Source *source, const char *preamble, GError **error)
{
    const char *path = source->absolute, *quotes = strchr(path, '"') ? "<>" : "\"\"";
    if (strchr(path, quotes[1]) || strpbrk(path, "\r\n"))
        return fail_null(error, FARM_ERROR_INVALID,
                         "no #include can name '%s', so this toolchain cannot read it; rename it", source->path);
    g_autofree char *name = g_strconcat(source->id, path_extension(path), NULL);
    g_autofree char *text = g_strdup_printf("%s#include %c%s%c\n", preamble, quotes[0], path, quotes[1]);
    return job_write(plan->job, name, text, error) ? path_join(LAYOUT_PLAN, name) : NULL;
}
