/* Compiles each source once, as position-independent code, and makes every kind of product from those objects. */
#include "workers/recipes/recipes.h"
#include "workers/recipes/selection.h"

/* A vendor's tool may report success and write nothing. */
#define NINJA_RULE "rule run\n  description = $title\n  command = $line && " LAYOUT_PLAN "/wrote $out\n"
#define WROTE_SCRIPT                                                                                                   \
    "#!/bin/sh\nfor f; do [ -s \"$f\" ] || { echo \"accelfarm: the tool did not write $f\"; exit 1; }; done\n"

static void plan_clear(Plan *plan)
{
    g_string_free(plan->ninja, true);
    g_ptr_array_unref(plan->objects);
    g_ptr_array_unref(plan->kernel_objects);
    g_ptr_array_unref(plan->link);
    json_decref(plan->embedded);
    json_decref(plan->delivered);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

static bool is_host_code(const Source *source)
{
    return source->language && g_strv_contains(WORDS("c", "cxx", "asm"), source->language);
}

/* The compiler, then the recipe's defaults, then the flags that may override them. */
static GPtrArray *host_command(const Plan *plan, const json_t *settings, const char *language)
{
    g_autoptr(GPtrArray) flags = text_list_new();
    flags_add_compiler(flags, plan->job, settings, language);
    GPtrArray *command = text_list_new();
    text_list_extend(command, WORDS(flags->pdata[0], "-fPIC", "-fdiagnostics-color=always"));
    flags_add_build_type(command, plan->job);
    text_list_extend(command, text_list_words(flags) + 1);
    return command;
}

static void compile_host_code(Plan *plan, const Source *source)
{
    g_autofree char *object = g_strconcat(source->id, ".o", NULL);
    g_autoptr(GPtrArray) command = host_command(plan, source->settings, source->language);
    if (!g_str_equal(source->language, "asm"))
        text_list_add_printf(command, "-frandom-seed=%s", source->id);
    g_ptr_array_insert(command, 0, g_strdup(LAYOUT_LAUNCHER));
    text_list_extend(command, WORDS("-c", source->absolute, "-o", object));
    plan_add(plan, source->path, object, NULL, command);
    plan_add_object(plan, plan->objects, source, object, ".o");
}

/* Lists of objects go through a file, because a shell line is limited to 128 KiB. */
static char *write_list(const Plan *plan, const char *output, const GPtrArray *objects, GError **error)
{
    g_autofree char *name = g_strconcat(output, ".list", NULL);
    g_autofree char *list = text_join("\n", text_list_words(objects));
    return job_write(plan->job, name, list, error) ? g_strconcat("@" LAYOUT_PLAN "/", name, NULL) : NULL;
}

static bool archive(Plan *plan, const GPtrArray *objects, const char *suffix, GError **error)
{
    if (objects->len == 0 || !plan_wants(plan, "static"))
        return true;
    g_autofree char *output = g_strdup_printf("lib%s%s.a", plan->name, suffix);
    g_autofree char *list = write_list(plan, output, objects, error);
    if (!list)
        return false;
    g_autoptr(GPtrArray) command = text_list_new();
    text_list_extend(command, WORDS(toolchain_variable(plan->job->toolchain, "AR"), "rcsD", output, list));
    plan_add(plan, output, output, text_list_words(objects), command);
    plan_deliver(plan, "static", output, "%s", output);
    return true;
}

static bool link_objects(Plan *plan, const char *kind, const char *language, GError **error)
{
    g_autoptr(GPtrArray) objects = text_list_new();
    text_list_extend(objects, text_list_words(plan->objects));
    text_list_extend(objects, text_list_words(plan->kernel_objects));
    if (objects->len == 0 || !plan_wants(plan, kind))
        return true;
    bool shared = g_str_equal(kind, "shared");
    g_autofree char *name = shared ? g_strdup_printf("lib%s.so", plan->name) : g_strdup(plan->name);
    g_autofree char *output = g_strconcat("linked/", name, NULL);
    g_autofree char *list = write_list(plan, output, objects, error);
    if (!list)
        return false;

    g_autoptr(GPtrArray) command = host_command(plan, plan->job->settings, language);
    if (shared) {
        text_list_extend(command, WORDS("-shared"));
        text_list_add_printf(command, "-Wl,-soname,%s", name);
    }
    text_list_extend(command, WORDS("-o", output, list, "-Wl,-rpath,$ORIGIN"));
    flags_add_link(command, plan->job);
    text_list_extend(command, text_list_words(plan->link));
    text_list_extend(command, WORDS("-lm"));
    plan_add(plan, name, output, text_list_words(objects), command);
    plan_deliver(plan, kind, output, "%s", name);
    return true;
}

static bool plan_products(Plan *plan, const GPtrArray *sources, GError **error)
{
    const Target *target = plan->job->target;
    const char *linker = "c";
    for (unsigned i = 0; i < sources->len; i++) {
        const Source *source = sources->pdata[i];
        if (!is_host_code(source) && !target->compile_kernel(plan, source, error))
            return false;
        if (is_host_code(source) && plan_wants_objects(plan))
            compile_host_code(plan, source);
        if (source->language && !g_strv_contains(WORDS("c", "asm", "opencl"), source->language))
            linker = "cxx";
    }
    g_autofree char *kernel_suffix = g_strconcat("_", target->name, NULL);
    return (!target->before_link || target->before_link(plan, error)) && archive(plan, plan->objects, "", error) &&
           archive(plan, plan->kernel_objects, kernel_suffix, error) && link_objects(plan, "shared", linker, error) &&
           link_objects(plan, "executable", linker, error);
}

bool recipe_sources(Job *job, GError **error)
{
    if (!json_array_size(json_object_get(job->settings, "produce"))) {
        const char *kind = manifest_has_feature(job->settings, "sycl") ? "static" : job->target->default_product;
        json_object_set_new(job->settings, "produce", json_from_words(WORDS(kind)));
    }
    g_autoptr(GPtrArray) sources = selection_find(job, error);
    if (!sources)
        return false;
    /* Not the folder's name, or two copies of one folder would not share a result. */
    g_auto(Plan) plan = {job,
                         json_text_or(job->settings, "name", "kernels"),
                         g_string_new(NINJA_RULE),
                         text_list_new(),
                         text_list_new(),
                         text_list_new(),
                         json_object(),
                         json_object()};
    job_add_command(job, WORDS("stage", "build"));
    job_add_command(job, WORDS("run_plan"));
    if (!plan_products(&plan, sources, error))
        return false;
    json_each (kind, json_object_get(job->settings, "produce"))
        if (!json_int(plan.delivered, json_string_value(kind)))
            return fail(error, FARM_ERROR_INVALID, "produce: none of the sources can give '%s'",
                        json_string_value(kind));
    return job_write(job, "wrote", WROTE_SCRIPT, error) && job_write(job, "build.ninja", plan.ninja->str, error);
}
