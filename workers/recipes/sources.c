/* Compiles each source once, as position-independent code, and makes every kind of product from those objects. */
#include "common/compilers/command_line.h"
#include "workers/recipes/plan.h"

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
    g_hash_table_unref(plan->embedded);
    g_ptr_array_unref(plan->delivered);
    json_decref(plan->commands);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Plan, plan_clear)

static GPtrArray *host_command(const Job *job, const JobSettings *settings, const char *language)
{
    g_autoptr(GPtrArray) defaults = text_list_new();
    traits_ask(job->traits, defaults, ASK_POSITION_INDEPENDENT, NULL);
    traits_ask(job->traits, defaults, ASK_COLOURS, NULL);
    traits_ask(job->traits, defaults, job->debug ? ASK_DEBUG : ASK_RELEASE, NULL);
    return flags_host_command(job, settings, language, text_list_words(defaults));
}

static bool compile_host_code(Plan *plan, const Source *source, GError **error)
{
    if (!flags_compiler_for(plan->job, source->language)) {
        g_autofree char *complaint = flags_lacks_fortran(plan->job);
        return fail(error, FARM_ERROR_INVALID, "cannot compile '%s': %s, or 'exclude' the file", source->path,
                    complaint);
    }
    g_autoptr(GPtrArray) command = host_command(plan->job, source->settings, source->language);
    if (!g_str_equal(source->language, "asm"))
        traits_ask(plan->job->traits, command, ASK_SEED, source->id);
    if (g_str_equal(source->language, "fortran"))
        traits_ask(plan->job->traits, command, ASK_MODULE_FOLDER, "obj");
    plan_compile(plan, source, command);
    return true;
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
    g_autoptr(GPtrArray) command = text_list_of(WORDS(toolchain_variable(plan->job->toolchain, "AR")));
    traits_ask(traits_of("ar"), command, ASK_ARCHIVE, NULL);
    text_list_extend(command, WORDS(output, list));
    plan_add(plan, output, output, text_list_words(objects), command);
    plan_deliver(plan, "static", output, "%s", output);
    return true;
}

static bool link_objects(Plan *plan, const char *kind, const char *language, GError **error)
{
    g_autoptr(GPtrArray) objects = text_list_of(text_list_words(plan->objects));
    text_list_extend(objects, text_list_words(plan->kernel_objects));
    if (objects->len == 0 || !plan_wants(plan, kind))
        return true;
    bool shared = g_str_equal(kind, "shared");
    g_autofree char *name = shared ? g_strdup_printf("lib%s.so", plan->name) : g_strdup(plan->name);
    g_autofree char *output = g_strconcat("linked/", name, NULL);
    g_autofree char *list = write_list(plan, output, objects, error);
    if (!list)
        return false;

    const Job *job = plan->job;
    g_autoptr(GPtrArray) command = host_command(job, job->settings, language);
    if (shared)
        traits_ask(job->traits, command, ASK_SHARED_LIBRARY, name);
    traits_ask(job->traits, command, ASK_OUTPUT, output);
    text_list_extend(command, WORDS(list));
    traits_ask(job->traits, command, ASK_RUN_PATH, "$ORIGIN");
    flags_add_link(command, job, command->pdata[0]);
    text_list_extend(command, text_list_words(plan->link));
    g_autoptr(CommandLine) line =
        command_line_parse(traits_of(command->pdata[0]), text_list_words(command) + 1, NULL, false);
    if (line->means & MEANS_SLOW_LINK)
        g_ptr_array_insert(command, 0, g_strdup(LAYOUT_LAUNCHER));
    traits_ask(job->traits, command, ASK_MATHS, NULL);
    plan_add(plan, name, output, text_list_words(objects), command);
    plan_deliver(plan, kind, output, "%s", name);
    return true;
}

static bool plan_products(Plan *plan, const GPtrArray *sources, GError **error)
{
    const Target *target = plan->job->target;
    const char *linker = "c";
    bool has_fortran = false;
    modules_order(plan->job, sources);
    list_each (const Source, source, sources) {
        bool is_host_code = target_is_host_language(source->language);
        if (!is_host_code && !target->compile_kernel(plan, source, error))
            return false;
        if (is_host_code && plan_wants_objects(plan) && !compile_host_code(plan, source, error))
            return false;
        has_fortran |= g_strcmp0(source->language, "fortran") == 0;
        if (source->language && !g_strv_contains(WORDS("c", "fortran", "asm", "opencl"), source->language))
            linker = "cxx";
    }
    if (has_fortran)
        traits_ask(plan->job->traits, plan->link, ASK_FORTRAN_RUNTIME, NULL);
    if (has_fortran && (plan_wants(plan, "objects") || plan_wants(plan, "static") || plan_wants(plan, "shared")))
        job_add_command(plan->job, WORDS("deliver_modules"));
    g_autofree char *kernel_suffix = g_strconcat("_", target->name, NULL);
    return (!target->before_link || target->before_link(plan, error)) && archive(plan, plan->objects, "", error) &&
           archive(plan, plan->kernel_objects, kernel_suffix, error) && link_objects(plan, "shared", linker, error) &&
           link_objects(plan, "executable", linker, error);
}

bool recipe_sources(Job *job, GError **error)
{
    const JobSettings *settings = job->settings;
    const char *own = text_is_among("sycl", settings->features) ? NULL : job->target->default_product;
    Words usual = WORDS(own ? own : "static");
    /* The name is not the folder's, or two copies of one folder would not share a result. */
    g_auto(Plan) plan = {job,
                         settings->name ? settings->name : "kernels",
                         settings->produce && *settings->produce ? settings->produce : usual,
                         g_string_new(NINJA_RULE),
                         text_list_new(),
                         text_list_new(),
                         text_list_new(),
                         shape_map_new(),
                         text_list_new(),
                         json_array()};
    job_add_command(job, WORDS("stage", "build"));
    job_add_command(job, WORDS("run_plan"));
    g_autoptr(GPtrArray) sources = selection_find(&plan, error);
    if (!sources || !plan_products(&plan, sources, error))
        return false;
    strv_each (kind, plan.produce)
        if (!text_is_among(kind, text_list_words(plan.delivered)))
            return fail(error, FARM_ERROR_INVALID, "produce: none of the sources can give '%s'", kind);
    g_autofree char *commands = json_pretty(plan.commands);
    return job_write(job, "compile_commands.json", commands, error) && job_write(job, "wrote", WROTE_SCRIPT, error) &&
           job_write(job, "build.ninja", plan.ninja->str, error);
}
