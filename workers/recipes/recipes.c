/* Tells CMake, meson, autotools, make and Python's backends about the job's toolchain. build_systems.sh runs them. */
#include "workers/recipes/recipes.h"

#include "common/project/survey.h"
#include "workers/recipes/plan.h"

extern const char script_build_systems[], script_wheel_backends[], script_wheel_build[], script_wheel_install[],
    script_wheel_parallel[], script_wheel_requirements[], script_wheel_site[], script_wheel_torch[];

static void run(Job *job, Words command)
{
    g_string_append(g_string_append(job->script, script_build_systems), "options=( ");
    strv_each (option, job->settings->options) {
        g_autofree char *expanded = job_expand(job, option);
        text_append_word(job->script, expanded);
    }
    g_string_append(job->script, " )\ngoals=( ");
    text_append_words(job->script, job->settings->goals);
    g_autoptr(GPtrArray) added = text_list_new(), own = text_list_new();
    strv_each (language, WORDS("c", "cxx", "fortran", target_find(job->target->name)->language))
        flags_add_project(own, job, job->settings, language);
    text_list_extend(own, job->settings->link);
    strv_each (word, own->pdata)
        text_list_add_once(added, word);
    g_autofree char *line = text_join(" ", text_list_words(added)), *quoted = g_shell_quote(line);
    g_string_append_printf(job->script, " )\nadded=%s\n", quoted);
    job_add_command(job, command);
}

/* Values come from the job's variables, so none needs quoting, and `env` can change them. */
static const char cmake_start[] = "foreach(tool AR RANLIB NM STRIP OBJCOPY OBJDUMP)\n"
                                  "  set(CMAKE_${tool} \"$ENV{${tool}}\" CACHE FILEPATH \"\")\n"
                                  "endforeach()\n"
                                  "set(CMAKE_POSITION_INDEPENDENT_CODE ON CACHE BOOL \"\")\n"
                                  "set(CMAKE_INSTALL_RPATH \"$ORIGIN;$ORIGIN/../lib\" CACHE STRING \"\")\n"
                                  "if(DEFINED ENV{ACCELFARM_SYSROOT})\n"
                                  "  set(CMAKE_FIND_ROOT_PATH \"$ENV{ACCELFARM_SYSROOT}\")\n"
                                  "  set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)\n"
                                  "endif()\n";

/* An initial cache, so that a preset and `options` win over it. */
#define CMAKE_DEFAULTS                                                                                                 \
    "set(CMAKE_BUILD_TYPE Release CACHE STRING \"\")\n"                                                                \
    "set(CMAKE_INSTALL_LIBDIR lib CACHE STRING \"\")\n"                                                                \
    "set(CMAKE_EXPORT_COMPILE_COMMANDS ON CACHE BOOL \"\")\n"

static bool write_cmake_toolchain(Job *job, GError **error)
{
    const char *cross = job->toolchain->cross;
    g_string_prepend(job->cmake, cmake_start);
    if (cross)
        g_string_append_printf(job->cmake,
                               "set(CMAKE_SYSTEM_NAME Linux)\nset(CMAKE_SYSTEM_PROCESSOR %s)\n"
                               "string(REPLACE \" \" \";\" CMAKE_CROSSCOMPILING_EMULATOR \"$ENV{ACCELFARM_RUN}\")\n",
                               cross);
    /* As a variable, it reaches the projects that this one configures too. */
    g_string_append(job->script,
                    "export CMAKE_TOOLCHAIN_FILE=${CMAKE_TOOLCHAIN_FILE:-" LAYOUT_PLAN "/toolchain.cmake}\n");
    return job_write(job, "toolchain.cmake", job->cmake->str, error);
}

static bool recipe_cmake(Job *job, GError **error)
{
    if (!write_cmake_toolchain(job, error))
        return false;
    const char *type = job->debug ? "-DCMAKE_BUILD_TYPE=Debug" : "-DCMAKE_BUILD_TYPE=Release";
    run(job, WORDS("recipe_cmake", job->settings->build_type ? type : NULL));
    return job_write(job, "defaults.cmake", CMAKE_DEFAULTS, error);
}

static void append_meson_program(GString *file, const char *name, const char *command)
{
    g_auto(GStrv) words = g_strsplit(command, " ", -1);
    g_autofree char *list = text_join("', '", (Words)words);
    if (*command)
        g_string_append_printf(file, "%s = ['%s']\n", name, list);
}

static bool recipe_meson(Job *job, GError **error)
{
    const char *cross = job->toolchain->cross;
    g_autoptr(GString) file = g_string_new(NULL);
    g_string_printf(file,
                    "[built-in options]\nprefix = '" LAYOUT_PREFIX "'\nlibdir = 'lib'\nbuildtype = '%s'\n"
                    "b_ndebug = 'if-release'\n[binaries]\npkgconfig = 'pkg-config'\n",
                    job->debug ? "debug" : "release");
    const char *const programs[][2] = {{"c", "CC"},
                                       {"cpp", "CXX"},
                                       {"cuda", "NVCC"},
                                       {"fortran", "FC"},
                                       {"ar", "AR"},
                                       {"strip", "STRIP"},
                                       {"exe_wrapper", "ACCELFARM_RUN"}};
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++)
        append_meson_program(file, programs[i][0], job_variable(job, programs[i][1]));
    if (cross)
        g_string_append_printf(file, "[host_machine]\nsystem = 'linux'\ncpu_family = '%s'\ncpu = '%s'\nendian = '%s'\n",
                               cross, cross, job->toolchain->endian);
    run(job, WORDS("recipe_meson", cross ? "--cross-file" : "--native-file", LAYOUT_PLAN "/meson.ini"));
    return job_write(job, "meson.ini", file->str, error);
}

static bool recipe_autotools(Job *job, GError **error G_GNUC_UNUSED)
{
    /* Where these are not set, configure chooses flags of its own. */
    g_autoptr(GPtrArray) flags = text_list_new();
    traits_ask(job->traits, flags, job->debug ? ASK_DEBUG : ASK_RELEASE, NULL);
    g_autofree char *line = text_join(" ", text_list_words(flags));
    strv_each (name, WORDS("CFLAGS", "CXXFLAGS", "FFLAGS", "FCFLAGS")) {
        g_autofree char *after_environments = g_strjoin(" ", job_variable(job, name), line, NULL);
        if (!job->settings->env || !g_hash_table_contains(job->settings->env, name))
            job_set_variable(job, name, g_strchug(after_environments));
    }

    g_autoptr(GPtrArray) command = text_list_of(WORDS("recipe_autotools"));
    if (job->toolchain->cross) {
        text_list_add_printf(command, "--build=%s", job->toolchain->build_triple);
        text_list_add_printf(command, "--host=%s", job->toolchain->triple);
    }
    run(job, text_list_words(command));
    return true;
}

static bool recipe_make(Job *job, GError **error G_GNUC_UNUSED)
{
    run(job, WORDS("recipe_make"));
    return true;
}

static const char *const wheel_scripts[][2] = {
    {"wheel/wheel_backends.py", script_wheel_backends},
    {"wheel/wheel_build.py", script_wheel_build},
    {"wheel/wheel_install.py", script_wheel_install},
    {"wheel/wheel_parallel.py", script_wheel_parallel},
    {"wheel/wheel_requirements.py", script_wheel_requirements},
    {"wheel/wheel_site.py", script_wheel_site},
    {"wheel/wheel_torch.py", script_wheel_torch},
};

static bool recipe_wheel(Job *job, GError **error)
{
    /* The backend would take the headers, the libraries' names and the wheel's tag from this machine's Python. */
    if (job->toolchain->cross)
        return fail(error, FARM_ERROR_INVALID,
                    "the recipe 'wheel' cannot cross-compile: a wheel for %s needs a worker with that CPU",
                    job->toolchain->cross);
    for (size_t i = 0; i < G_N_ELEMENTS(wheel_scripts); i++)
        if (!job_write(job, wheel_scripts[i][0], wheel_scripts[i][1], error))
            return false;
    if (!write_cmake_toolchain(job, error))
        return false;
    const char *type = job->settings->build_type;
    g_autoptr(GPtrArray) flags = text_list_new();
    if (type)
        traits_ask(job->traits, flags, job->debug ? ASK_DEBUG : ASK_RELEASE, NULL);
    if (job->debug)
        traits_ask(job->traits, flags, ASK_UNDO_RELEASE, NULL);
    g_autofree char *line = text_join(" ", text_list_words(flags));
    run(job, WORDS("recipe_wheel", type ? type : "", line));
    if (job->settings->test)
        job_add_command(job, WORDS("install_wheel"));
    return true;
}

/* A Python project often has a CMakeLists.txt or a Makefile too, which then chooses the recipe. */
static void mention_wheel(const Job *job)
{
    const char *file = survey_wheel_file(job->listing, job->request->settings);
    if (file && !json_text(job->request->settings, "recipe") && !g_str_equal(job->recipe, "wheel"))
        job_say(job, "building with the recipe '%s'; for the wheel of this project's %s, give --recipe wheel",
                job->recipe, file);
}

static const struct {
    const char *name;
    Words keys; /* those that it reads, of the manifest's keys that not every recipe does */
    bool (*write)(Job *job, GError **error);
} recipes[] = {
    {"sources", WORDS("sources", "exclude", "produce", "embed"), recipe_sources},
    {"cmake", WORDS("options", "goals"), recipe_cmake},
    {"meson", WORDS("options", "goals"), recipe_meson},
    {"autotools", WORDS("options", "goals"), recipe_autotools},
    {"make", WORDS("options", "goals"), recipe_make},
    {"wheel", WORDS("options"), recipe_wheel},
    {"script", NULL, NULL},
};

bool recipes_write(Job *job, GError **error)
{
    mention_wheel(job);
    for (size_t i = 0; i < G_N_ELEMENTS(recipes); i++) {
        if (!g_str_equal(recipes[i].name, job->recipe))
            continue;
        strv_each (key, WORDS("sources", "exclude", "produce", "embed", "options", "goals"))
            if (json_object_get(job->request->settings, key) && !text_is_among(key, recipes[i].keys))
                job_say(job, "'%s' has no effect with the recipe '%s'; 'recipe' in the manifest chooses another", key,
                        job->recipe);
        return !recipes[i].write || recipes[i].write(job, error);
    }
    return fail(error, FARM_ERROR_SYSTEM, "this worker does not know the recipe; upgrade it");
}
