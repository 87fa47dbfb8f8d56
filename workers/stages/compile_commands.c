#include "workers/stages/compile_commands.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/compilers/file_kind.h"
#include "common/net/transfer.h"
#include "common/project/artifact.h"
#include "workers/job/flags.h"
#include "workers/stages/workspace.h"

#include <string.h>

#define MAX_DATABASE (64 * MIB)
#define MAX_HEADERS 5000
#define MAX_HEADER (2 * MIB)
#define MAX_ALL_HEADERS (16 * MIB)

static GPtrArray *words_of(const json_t *entry)
{
    g_auto(GStrv) words = NULL;
    if (json_text(entry, "command") && g_shell_parse_argv(json_text(entry, "command"), NULL, &words, NULL))
        return text_list_of((Words)words);
    return json_to_words(json_object_get(entry, "arguments"));
}

/* What the job's wrapper of that compiler stands for. An editor needs the flags that it adds. */
static GPtrArray *unwrap(const Job *job, const char *compiler, const char *file)
{
    const char *in_project = path_below(file, job->project), *language = target_language_of(file);
    const JobSettings *settings = in_project ? job_settings_for(job->settings, in_project) : job->settings;
    bool is_c = g_str_equal(compiler, job_variable(job, "CC"));
    if (is_c || g_str_equal(compiler, job_variable(job, "CXX")))
        return flags_host_command(job, settings, is_c ? "c" : "cxx", NULL);
    GPtrArray *words = text_list_of(WORDS(compiler));
    if (language)
        flags_add_project(words, job, settings, language);
    return words;
}

static CompileCommand *read_entry(const Job *job, const json_t *entry)
{
    const char *directory = json_text_or(entry, "directory", "");
    g_autoptr(GPtrArray) given = words_of(entry);
    Words words = text_list_words(given);
    if (!*words || *directory != '/' || !json_text(entry, "file"))
        return NULL;
    char *file = g_canonicalize_filename(json_text(entry, "file"), directory);
    /* That recipe spells out all flags itself. */
    GPtrArray *arguments =
        g_str_equal(job->recipe, "sources") ? text_list_of(WORDS(*words)) : unwrap(job, *words, file);
    text_list_extend(arguments, words + 1);
    CompileCommand *command = shape_new(&compile_command_shape);
    *command = (CompileCommand){g_strdup(directory), file, (GStrv)g_ptr_array_free(arguments, false)};
    return command;
}

typedef struct {
    const Job *job;
    const char *build;
    GHashTable *headers;
    int64_t bytes;
} Headers;

static bool add_header(const char *path, const struct stat *status, void *context, GError **error G_GNUC_UNUSED)
{
    Headers *found = context;
    g_autoptr(GMappedFile) file =
        file_is_header(path) && status->st_size <= MAX_HEADER ? workspace_map(found->job, path) : NULL;
    if (!file)
        return true;
    size_t size = g_mapped_file_get_length(file);
    found->bytes += (int64_t)size;
    g_hash_table_insert(found->headers, g_strdup(path_below(path, found->build)),
                        g_strndup(size > 0 ? g_mapped_file_get_contents(file) : "", size));
    return found->bytes < MAX_ALL_HEADERS && g_hash_table_size(found->headers) < MAX_HEADERS;
}

static GBytes *encode(const Job *job, const char *build, const json_t *entries)
{
    g_autoptr(CompileCommands) all = shape_new(&compile_commands_shape);
    *all = (CompileCommands){path_join(LAYOUT_ROOT, build), shape_list_new(), shape_map_new()};
    json_each (entry, entries) {
        CompileCommand *command = read_entry(job, entry);
        if (command)
            g_ptr_array_add(all->commands, command);
    }
    /* A build in the project's own folder has no headers but those that the caller has too. */
    if (path_below(job->project, all->build))
        g_clear_pointer(&all->build, g_free);
    else
        workspace_walk(job, build, add_header, &(Headers){job, build, all->headers}, NULL);
    g_autoptr(json_t) json = shape_encode(&compile_commands_shape, all);
    char *text = json_canonical(json);
    return g_bytes_new_take(text, strlen(text));
}

static bool upload_database(const Job *job, const char *build, GBytes *text, json_t *result, GError **error)
{
    if (g_bytes_get_size(text) > MAX_DATABASE)
        return fail(error, FARM_ERROR_TOO_LARGE, "it passes %d MiB", (int)(MAX_DATABASE / MIB));
    g_autoptr(json_t) entries = json_parse_bytes(text, COMPILE_COMMANDS_NAME, error);
    if (!entries)
        return false;
    g_autoptr(GBytes) blob = encode(job, build, entries);
    g_autoptr(Upload) upload = upload_new();
    Digest digest = digest_of(g_bytes_get_data(blob, NULL), g_bytes_get_size(blob));
    upload_add_bytes(upload, &digest, blob);
    if (!transfer_upload(job->task->api, upload, NULL, error))
        return false;
    json_object_set_new(result, "compile_commands", json_string(digest.hex));
    return true;
}

void compile_commands_return(const Job *job, json_t *result)
{
    g_autofree char *build = workspace_build_folder(job);
    g_autofree char *path = path_join(build, COMPILE_COMMANDS_NAME);
    g_autoptr(GMappedFile) file = workspace_map(job, path);
    g_autoptr(GBytes) text = file ? g_mapped_file_get_bytes(file) : NULL;
    g_autoptr(GError) cause = NULL;
    if (text && !upload_database(job, build, text, result, &cause))
        job_say(job, COMPILE_COMMANDS_NAME " is not returned: %s", cause->message);
}
