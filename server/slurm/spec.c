#include "server/slurm/spec.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/program.h"
#include "common/project/target.h"
#include "server/db/keys.h"

static const char *const keys[] = {"partition", "limit", "cpus",    "memory", "idle", "namespace",
                                   "toolchain", "name",  "sysroot", "prefix", "hide", "program",
                                   "scratch",   "logs",  "option",  NULL};

void spec_free(Spec *spec)
{
    shape_unref(spec->pool);
    g_free(spec->program);
    g_free(spec->scratch);
    g_free(spec->logs);
    g_ptr_array_unref(spec->toolchains);
    g_ptr_array_unref(spec->hidden);
    g_ptr_array_unref(spec->options);
    g_free(spec);
}

static bool set_text(char **slot, const char *value)
{
    g_free(*slot);
    *slot = g_strdup(value);
    return true;
}

static bool check_path(const char *key, const char *value, GError **error)
{
    return *value == '/' || fail(error, FARM_ERROR_INVALID, "'%s' must be an absolute path, as the nodes see it", key);
}

/* name=, sysroot= and prefix= belong to the toolchain= before them, as in --toolchain. */
static bool extend_toolchain(Spec *spec, const char *key, const char *value, GError **error)
{
    if (spec->toolchains->len == 0)
        return fail(error, FARM_ERROR_INVALID, "'%s' must follow a toolchain=DIR", key);
    g_autofree char *last = g_ptr_array_steal_index(spec->toolchains, spec->toolchains->len - 1);
    g_ptr_array_add(spec->toolchains, g_strdup_printf("%s,%s=%s", last, key, value));
    return g_str_equal(key, "name") ? text_check_name("a toolchain's name", value, error)
                                    : check_path(key, value, error);
}

static bool set_path(Spec *spec, const char *key, const char *value)
{
    if (g_str_equal(key, "toolchain"))
        g_ptr_array_add(spec->toolchains, g_strconcat(spec->pool->target, "=", value, NULL));
    else if (g_str_equal(key, "hide"))
        g_ptr_array_add(spec->hidden, g_strdup(value));
    else
        set_text(g_str_equal(key, "program") ? &spec->program
                 : g_str_equal(key, "logs")  ? &spec->logs
                                             : &spec->scratch,
                 value);
    return true;
}

static bool set_key(Spec *spec, const char *key, const char *value, GError **error)
{
    Pool *pool = spec->pool;
    if (g_str_equal(key, "partition"))
        return text_check_name("a partition", value, error) && set_text(&pool->partition, value);
    if (g_str_equal(key, "namespace"))
        return text_check_name("a namespace", value, error) && set_text(&pool->namespace, value);
    if (g_str_equal(key, "limit"))
        return program_parse_number("'limit'", value, 1, 1000, &spec->limit, error);
    if (g_str_equal(key, "cpus"))
        return program_parse_number("'cpus'", value, 1, 1024, &spec->cpus, error);
    if (g_str_equal(key, "idle"))
        return program_parse_number("'idle'", value, 2, MAX_JOB_SECONDS, &spec->idle_seconds, error);
    if (g_str_equal(key, "memory"))
        return text_parse_size(value, &pool->memory, error) &&
               (pool->memory >= 64 * MIB ||
                fail(error, FARM_ERROR_INVALID, "'memory' must be at least 64M; a number without a unit is in bytes"));
    if (g_strv_contains(WORDS("name", "sysroot", "prefix"), key))
        return extend_toolchain(spec, key, value, error);
    if (!g_str_equal(key, "option"))
        return check_path(key, value, error) && set_path(spec, key, value);
    g_ptr_array_add(spec->options, g_strdup(value));
    return g_str_has_prefix(value, "--") ||
           fail(error, FARM_ERROR_INVALID, "'option' takes one long option of sbatch, as in option=--gres=gpu:1");
}

static bool check_word(const char *what, const char *word, Words valid, GError **error)
{
    g_autofree char *hint = text_suggest(word, valid);
    return g_strv_contains(valid, word) || fail(error, FARM_ERROR_INVALID, "unknown %s '%s'; %s", what, word, hint);
}

static bool parse_parts(Spec *spec, const char *text, GError **error)
{
    if (!g_utf8_validate(text, -1, NULL))
        return fail(error, FARM_ERROR_INVALID, "it is not UTF-8");
    g_auto(GStrv) parts = g_regex_split_simple("(?<!\\\\),", *text ? text : ",", 0, 0);
    g_autoptr(GPtrArray) targets = target_names();
    spec->pool->target = g_strdup(parts[0]);
    if (!check_word("target", parts[0], text_list_words(targets), error))
        return false;
    strv_each (part, parts + 1) {
        g_autoptr(GString) plain = g_string_new(part);
        g_string_replace(plain, "\\,", ",", 0);
        g_auto(GStrv) pair = g_strsplit(plain->str, "=", 2);
        if (g_strv_length(pair) != 2)
            return fail(error, FARM_ERROR_INVALID, "'%s' is not KEY=VALUE; write a comma within a value as '\\,'",
                        part);
        if (!check_word("key", pair[0], keys, error) || !set_key(spec, pair[0], pair[1], error))
            return false;
    }
    return spec->pool->partition || fail(error, FARM_ERROR_INVALID, "it needs a partition=NAME");
}

Spec *spec_parse(const char *text, const char *state, Words secrets, GError **error)
{
    g_autoptr(Spec) spec = g_new(Spec, 1);
    *spec = (Spec){shape_new(&pool_shape),
                   .limit = 4,
                   .cpus = 4,
                   .idle_seconds = 300,
                   .logs = g_build_filename(state, "slurm", NULL),
                   .toolchains = text_list_new(),
                   .hidden = text_list_new(),
                   .options = text_list_new()};
    spec->pool->namespace = g_strdup(DEFAULT_NAMESPACE);
    spec->pool->settings = g_strdup(text);
    if (!parse_parts(spec, text, error) ||
        (!spec->program && !(spec->program = fs_find_program("accelfarm-worker", error)))) {
        g_prefix_error(error, "--slurm %s: ", text);
        return NULL;
    }
    strv_each (path, secrets)
        text_list_add_once(spec->hidden, path);
    spec->pool->limit = spec->limit;
    spec->pool->id = g_strjoin("/", spec->pool->namespace, spec->pool->target, spec->pool->partition, NULL);
    return g_steal_pointer(&spec);
}
