#include "workers/environments/unpacking.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/layout.h"
#include "workers/environments/assembly.h"

#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define USUAL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
/* Between two lines of progress. */
#define DOWNLOADED_AT_ONCE 25

extern const char script_activate[];

typedef struct {
    const Task *task;
    const Environment *environment;
    const char *place;
    System *system;
    RootWriter writer;
} Unpacking;

static G_GNUC_PRINTF(2, 3) void say(const Unpacking *unpacking, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *line = g_strdup_printf("accelfarm: environment %.12s: %s\n", unpacking->system->digest, text);
    lease_log(unpacking->task->lease, line, strlen(line));
}

static Environment *read_environment(const Task *task, const char *hex, GError **error)
{
    Digest digest;
    g_autoptr(GPtrArray) one = text_list_of(WORDS(hex));
    g_autoptr(GBytes) text = digest_parse(hex, &digest) && blob_cache_fetch(task->worker->blobs, task->api, one, error)
                                 ? store_read(task->worker->store, &digest, MAX_ENVIRONMENT_TEXT, error)
                                 : NULL;
    g_autoptr(json_t) json = text ? json_parse_bytes(text, "an environment", error) : NULL;
    g_autoptr(Environment) environment = shape_decode(&environment_shape, json, error);
    struct utsname machine;
    uname(&machine);
    if (environment && !g_str_equal(environment->machine, machine.machine))
        return fail_null(error, FARM_ERROR_INVALID, "the environment is for %.64s, and this worker is not",
                         environment->machine);
    return g_steal_pointer(&environment);
}

/* A blob that the worker kept may have been damaged since, and would then be in every build. */
static bool download(const Unpacking *unpacking, GError **error)
{
    const Worker *worker = unpacking->task->worker;
    g_autoptr(GPtrArray) all = environment_blobs(unpacking->environment), lacking = text_list_new();
    strv_each (hex, all->pdata) {
        Digest digest;
        if (!digest_parse(hex, &digest))
            return fail(error, FARM_ERROR_INVALID, "the environment has a layer without a digest");
        auto_fd int fd = store_open_checked(worker->store, worker->memo, &digest);
        if (fd < 0)
            text_list_add_once(lacking, hex);
    }
    for (unsigned done = 0; done < lacking->len; done += DOWNLOADED_AT_ONCE) {
        g_autoptr(GPtrArray) some = g_ptr_array_new();
        for (unsigned i = done; i < MIN(done + DOWNLOADED_AT_ONCE, lacking->len); i++)
            g_ptr_array_add(some, lacking->pdata[i]);
        say(unpacking, "downloading %u of %u files from the farm", done + some->len, lacking->len);
        if (!blob_cache_fetch(worker->blobs, unpacking->task->api, some, error))
            return false;
    }
    return true;
}

static bool assemble(Unpacking *unpacking, GError **error)
{
    const Environment *environment = unpacking->environment;
    Store *store = unpacking->task->worker->store;
    unsigned layers = environment->layers ? g_strv_length(environment->layers) : 0;
    for (unsigned i = 0; i < layers; i++) {
        say(unpacking, "unpacking layer %u of %u", i + 1, layers);
        if (!layer_apply(&unpacking->writer, store, environment->layers[i], error))
            return false;
    }
    if (environment->packages->len > 0)
        say(unpacking, "unpacking %u packages", environment->packages->len);
    return packages_install(&unpacking->writer, store, environment->packages, error) &&
           skeleton_add(&unpacking->writer, environment, error);
}

static bool write_note(const Unpacking *unpacking, const char *name, const char *text, size_t size, GError **error)
{
    g_autofree char *path = path_join(unpacking->place, name);
    return g_file_set_contents_full(path, text, (gssize)size, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

static bool activate(Unpacking *unpacking, GError **error)
{
    const Task *task = unpacking->task;
    const Environment *environment = unpacking->environment;
    g_autoptr(GPtrArray) argv = text_list_of(WORDS("/bin/bash", "-c", script_activate, "activate"));
    list_each (const Package, package, environment->packages)
        g_ptr_array_add(argv, package_name(package));
    system_survey(unpacking->system);
    g_autoptr(Sandbox) sandbox = sandbox_new_on(NULL, unpacking->system, WORDS(NULL));
    sandbox_option(sandbox, WORDS("--size", "268435456", "--tmpfs", "/tmp"));
    g_autofree char *conda = g_strconcat(unpacking->system->top, ENVIRONMENT_CONDA, NULL);
    g_autofree char *real = fs_real_path(conda);
    if (environment->packages->len > 0 && g_strcmp0(real, conda) != 0)
        return fail(error, FARM_ERROR_INVALID,
                    "packages go to " ENVIRONMENT_CONDA ", and the image has a link on the way there");
    if (environment->packages->len > 0)
        sandbox_bind(sandbox, conda, ENVIRONMENT_CONDA, true);
    Words lists[] = {WORDS(USUAL_PATH), (Words)environment->variables, WORDS("HOME=/tmp", "TMPDIR=/tmp")};
    for (size_t i = 0; i < G_N_ELEMENTS(lists); i++)
        sandbox_set_variables(sandbox, lists[i]);

    g_autoptr(GString) variables = g_string_new(NULL), complaints = g_string_new(NULL);
    Command command = {text_list_words(argv),      "/",
                       task_limits(task, NULL, 0), task->lease->lost,
                       command_keep_output,        (GString *[]){variables, complaints}};
    command.limits.disk_folder = unpacking->place;
    command.limits.output = MIB;
    g_auto(Outcome) outcome = {0};
    if (!sandbox_run(sandbox, &command, &outcome, error))
        return false;
    if (outcome.status != 0)
        return fail(error, FARM_ERROR_INVALID, "the environment cannot be set up: %s",
                    outcome.limit ? outcome.limit : g_strchomp(complaints->str + MAX(complaints->len, 1000) - 1000));
    return write_note(unpacking, "variables", variables->str, variables->len, error);
}

bool unpacking_run(const Task *task, const char *digest, const char *place, const char *lent, GError **error)
{
    g_autoptr(BlobHold) hold = blob_cache_hold(task->worker->blobs);
    g_autoptr(Environment) environment = read_environment(task, digest, error);
    g_autoptr(System) system = unpacking_load(place, digest, lent);
    auto_fd int fd = environment ? fs_make_folder(system->top, 0755, error) : -1;
    Unpacking unpacking = {task, environment, place, system, {fd, task->worker->max_disk, task->lease->lost}};
    if (fd < 0 || !download(&unpacking, error) || !assemble(&unpacking, error))
        return false;
    g_clear_pointer(&hold, blob_cache_release);
    g_autofree char *size = g_strdup_printf("%" G_GINT64_FORMAT, (int64_t)unpacking.writer.bytes);
    g_autofree char *shown = g_format_size_full((uint64_t)unpacking.writer.bytes, G_FORMAT_SIZE_IEC_UNITS);
    say(&unpacking, "setting up %s", shown);
    return activate(&unpacking, error) && write_note(&unpacking, "size", size, strlen(size), error);
}

static GBytes *read_note(const char *folder, const char *name)
{
    g_autofree char *path = path_join(folder, name);
    return fs_read_file(AT_FDCWD, path, MAX_ENVIRONMENT_TEXT, NULL);
}

int64_t unpacking_size(const char *folder)
{
    g_autoptr(GBytes) text = read_note(folder, "size");
    return text && g_bytes_get_size(text) > 0 ? g_ascii_strtoll(g_bytes_get_data(text, NULL), NULL, 10) : -1;
}

System *unpacking_load(const char *folder, const char *digest, const char *lent)
{
    System *system = g_new(System, 1);
    *system = (System){g_strdup(digest), path_join(folder, "root"), g_strdup(lent), text_list_new(), text_list_new()};
    g_autoptr(GBytes) text = read_note(folder, "variables");
    size_t size = 0;
    const char *variables = text ? g_bytes_get_data(text, &size) : NULL;
    for (size_t at = 0; at < size; at += strlen(variables + at) + 1)
        text_list_extend(system->variables, WORDS(variables + at));
    system_survey(system);
    return system;
}
