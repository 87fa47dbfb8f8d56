#include "workers/unit/pass.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/file_kind.h"
#include "common/content/batch.h"
#include "common/net/reply.h"
#include "common/net/transfer.h"

#include <string.h>
#include <unistd.h>

#define STAGE_NAME "accelfarm-pass"
#define STAGE "/" STAGE_NAME
#define MAX_STAGED 100
#define POLL_SECONDS 3

/* One of the driver's temporary files that the pass is given. */
typedef struct {
    char *real, *staged;
    Digest digest; /* empty where there is no such file yet */
} Staged;

typedef struct {
    PassDriver *driver;
    Api *api;
    PassCall *call;
    GArray *files; /* of Staged */
    UnitCommand *command;
    json_t *encoded; /* the command */
    Digest key;
} Pass;

static void pass_clear(Pass *pass)
{
    array_each (Staged, file, pass->files) {
        g_free(file->real);
        g_free(file->staged);
    }
    g_array_unref(pass->files);
    shape_unref(pass->command);
    json_decref(pass->encoded);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pass, pass_clear)

static bool refuse(const Pass *pass, const char *reason, GError **error)
{
    return fail(error, FARM_ERROR_INVALID, "%s %s", path_name(pass->call->program), reason);
}

/* Borrows the result. */
static const char *stage(Pass *pass, const char *path)
{
    array_each (const Staged, known, pass->files)
        if (g_str_equal(known->real, path))
            return known->staged;
    Staged file = {g_strdup(path),
                   g_strdup_printf(STAGE "/" STAGE_NAME "-%02u%s", pass->files->len, path_extension(path))};
    struct stat status;
    auto_fd int fd = fs_open_file_inside(pass->driver->root, path + 1, &status, NULL);
    if (fd >= 0)
        digest_of_fd(fd, path, &file.digest, NULL);
    g_array_append_val(pass->files, file);
    return file.staged;
}

static bool make_command(Pass *pass, GError **error)
{
    const PassCall *call = pass->call;
    g_autoptr(GPtrArray) argv = text_list_of(WORDS(call->program));
    strv_each (word, call->argv + 1) {
        bool is_temporary = g_str_has_prefix(word, UNIT_TMP "/") && path_is_inside(word + 1);
        if (is_temporary ? pass->files->len == MAX_STAGED : strstr(word, UNIT_TMP) || strstr(word, STAGE_NAME))
            return refuse(pass, "names a temporary file in an unknown way", error);
        g_ptr_array_add(argv, g_strdup(is_temporary ? stage(pass, word) : word));
    }
    g_autoptr(Hasher) named = hasher_new();
    array_each (const Staged, file, pass->files)
        hasher_add_text(named, file->digest.hex);
    /* ptxas writes the times of sources into its table of lines. */
    pass->command = shape_new(&unit_command_shape);
    *pass->command = (UnitCommand){g_strdupv((GStrv)argv->pdata),
                                   g_strdup(call->directory),
                                   shape_map_new(),
                                   .named = hasher_finish(named),
                                   .timed = true,
                                   .compiler = true};
    strv_each (setting, call->variables) {
        g_auto(GStrv) pair = g_strsplit(setting, "=", 2);
        /* Its own sandbox sets these, or only the driver's shell does. */
        if (g_strv_length(pair) == 2 &&
            !text_is_among(pair[0], WORDS("PATH", "TMPDIR", "LD_PRELOAD", "TERM", "COLUMNS", "OLDPWD", "SHLVL", "_")))
            g_hash_table_insert(pass->command->env, g_strdup(pair[0]), g_strdup(pair[1]));
    }
    pass->encoded = shape_encode(&unit_command_shape, pass->command);
    pass->key = json_canonical_digest(pass->encoded);
    return true;
}

static int64_t time_of(const Pass *pass, const char *path)
{
    struct stat status;
    auto_fd int fd = fs_open_file_inside(pass->driver->root, path + 1, &status, NULL);
    return fd >= 0 ? fs_nanoseconds(status.st_mtim) : 0;
}

/* Whether the record is what the pass would give in the driver's sandbox. The driver has then used what it did. */
static bool adopt(const Pass *pass, const Record *record)
{
    PassDriver *driver = pass->driver;
    const UnitResult *result = record->result;
    if (!g_str_equal(result->toolchain->identity, driver->task->toolchain->identity.hex) ||
        g_strcmp0(result->uncached, "unobserved") == 0 || g_strcmp0(result->uncached, "stdin") == 0 ||
        (*result->streams[1].hex && !terminal_equal(result->terminal, driver->request->terminal)) ||
        !g_str_equal(digest_of(record->command, record->command_length).hex, pass->key.hex))
        return false;
    array_each (const Seen, seen, record->seen) {
        const char *time = seen->kind == SEEN_LINK || path_below(seen->folder, STAGE) ? NULL : strchr(seen->value, '@');
        g_autofree char *path = time ? seen_path(seen) : NULL;
        if (time && g_ascii_strtoll(time + 1, NULL, 10) != time_of(pass, path))
            return false;
    }
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&driver->lock);
    return trace_adopt(driver->trace, record->seen, STAGE);
}

static Record *load(const Pass *pass, const char *hex, GError **error)
{
    const Worker *worker = pass->driver->task->worker;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    g_autoptr(GPtrArray) one = text_list_of(WORDS(hex));
    Digest digest;
    g_autoptr(Record) record = digest_parse(hex, &digest) && blob_cache_fetch(worker->blobs, pass->api, one, error)
                                   ? record_load(worker->store, &digest, error)
                                   : NULL;
    g_autoptr(GPtrArray) blobs = record ? record_blobs(record->result) : NULL;
    return record && blob_cache_fetch(worker->blobs, pass->api, blobs, error) ? g_steal_pointer(&record) : NULL;
}

static UnitReply *ask(const Pass *pass, ApiCall call, GError **error)
{
    const Task *task = pass->driver->task;
    g_autofree char *target = g_strconcat(call.target, "lease=", task->lease->grant->lease, NULL);
    call.target = target;
    g_autoptr(json_t) line = blob_cache_receive(task->worker->blobs, pass->api, &call, error);
    return shape_decode(&unit_reply_shape, line, error);
}

/* A driver that runs a second time finds its passes here, even where the farm's cache is not to be used. */
static Record *find_own(const Pass *pass)
{
    g_mutex_lock(&pass->driver->lock);
    g_autofree char *known = g_strdup(g_hash_table_lookup(pass->driver->records, pass->key.hex));
    g_mutex_unlock(&pass->driver->lock);
    g_autoptr(Record) record = known ? load(pass, known, NULL) : NULL;
    return record && adopt(pass, record) ? g_steal_pointer(&record) : NULL;
}

static Record *look_up(const Pass *pass)
{
    g_autofree char *target = g_strdup_printf("/v1/results/%s?", pass->key.hex);
    g_autoptr(UnitReply) found = ask(pass, (ApiCall){"GET", target}, NULL);
    list_each (const Vouched, vouched, found ? found->records : NULL) {
        g_autoptr(Record) record = load(pass, vouched->record.hex, NULL);
        if (record && adopt(pass, record))
            return g_steal_pointer(&record);
    }
    return NULL;
}

/* The driver's folders and links always go, and so does a compiler that came with it. */
static bool is_needed(const Node *node, bool with_sources)
{
    if (path_below(node->path, UNIT_TMP))
        return false;
    if (with_sources || node_is_folder(node) || node->kind == SEEN_LINK || g_str_equal(node->path, UNIT_ZONE))
        return true;
    return !node->callers && !file_is_header(node->path) && !strstr(node->path, "/include/");
}

static void add_inputs(const Pass *pass, bool with_sources, json_t *request, Upload *upload)
{
    const PassDriver *driver = pass->driver;
    json_t *inputs = json_array(), *times = json_array();
    json_object_update_new(request, json_pack("{so so}", "inputs", inputs, "times", times));
    list_each (const Node, node, unit_fs_inputs(driver->fs)) {
        if (!is_needed(node, with_sources))
            continue;
        json_array_append(inputs, json_array_get(driver->request->inputs, node_index));
        json_array_append_new(times, json_integer(time_of(pass, node->path)));
    }
    json_array_append_new(inputs, json_pack("[sss]", STAGE, (char[]){SEEN_FOLDER, '\0'}, ""));
    array_each (const Staged, file, pass->files) {
        if (!*file->digest.hex)
            continue;
        json_array_append_new(inputs, json_pack("[sss]", file->staged, (char[]){SEEN_READ, '\0'}, file->digest.hex));
        upload_add_file(upload, &file->digest, driver->root, file->real + 1);
    }
}

static UnitReply *submit(const Pass *pass, bool with_sources, GError **error)
{
    const Task *task = pass->driver->task;
    g_autofree char *descent = g_strconcat(json_text(task->request, "lineage"), path_name(pass->call->program), NULL);
    g_autoptr(json_t) request =
        json_pack("{sO ss so}", "command", pass->encoded, "lineage", digest_of(descent, strlen(descent)).hex,
                  "fingerprint", json_sprintf("%s:", task->toolchain->identity.hex));
    strv_each (key,
               WORDS("toolchain", "environment", "machine", "place", "terminal", "utc_offset", "search_path", "key"))
        json_object_set(request, key, json_object_get(task->request, key));
    g_autoptr(Upload) upload = upload_new();
    g_autoptr(GString) enclosed = g_string_new(NULL);
    add_inputs(pass, with_sources, request, upload);
    if (!transfer_enclose(pass->api, upload, NULL, enclosed, error))
        return NULL;
    g_autoptr(GBytes) body = batch_join(request, enclosed);
    return ask(pass, (ApiCall){"POST", "/v1/units?", BATCH_MEDIA_TYPE, body}, error);
}

static Record *run_on_farm(const Pass *pass, bool with_sources, GError **error)
{
    const Task *task = pass->driver->task;
    g_autoptr(UnitReply) queued = submit(pass, with_sources, error);
    if (!queued || !text_check_name("a unit's id", queued->id, error))
        return NULL;
    /* Only now, so that the slot finds this pass before another compile. */
    task->lend_slot(task->slot);
    g_autofree char *target = g_strdup_printf("/v1/units/%s?wait=%d&", queued->id, POLL_SECONDS);
    for (;;) {
        g_autoptr(UnitReply) unit = ask(pass, (ApiCall){"GET", target, .wait_seconds = POLL_SECONDS}, error);
        if (!unit || unit->records->len > 0)
            return unit ? load(pass, ((Vouched *)unit->records->pdata[0])->record.hex, error) : NULL;
        if (!text_is_among(unit->state, WORDS("queued", "running")))
            return fail_null(error, FARM_ERROR_INVALID, "%s", unit->message ? unit->message : "a pass did not run");
    }
}

static Record *obtain(const Pass *pass, bool *has_run, GError **error)
{
    g_autoptr(Record) record = find_own(pass);
    if (record || (!pass->driver->task->lease->grant->no_cache && (record = look_up(pass))))
        return g_steal_pointer(&record);
    *has_run = true;
    for (int with_sources = pass->driver->shows_sources; with_sources <= 1; with_sources++) {
        g_clear_pointer(&record, record_free);
        record = run_on_farm(pass, with_sources, error);
        if (!record || adopt(pass, record))
            return g_steal_pointer(&record);
    }
    refuse(pass, "saw other files than its driver has", error);
    return NULL;
}

/* Appends a blob, with the files' real names back in it. Only text can change its length. */
static bool read_back(const Pass *pass, const Digest *digest, GString *text, GError **error)
{
    g_autoptr(GBytes) bytes = store_read(pass->driver->task->worker->store, digest, MAX_BLOB_SIZE, error);
    size_t size = 0;
    const char *data = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    g_string_append_len(text, data, (gssize)size);
    bool has_names = memmem(text->str, text->len, STAGE_NAME, strlen(STAGE_NAME));
    array_each (const Staged, file, pass->files)
        if (has_names && !memchr(text->str, '\0', text->len))
            g_string_replace(text, file->staged, file->real, 0);
    return bytes && (!has_names || !memmem(text->str, text->len, STAGE_NAME, strlen(STAGE_NAME)) ||
                     refuse(pass, "wrote a temporary name where it cannot be changed", error));
}

static bool write_output(const Pass *pass, const Output *output, GError **error)
{
    const char *path = NULL;
    array_each (const Staged, file, pass->files)
        path = g_str_equal(file->staged + 1, output->path) ? file->real + 1 : path;
    if (!path || output->link)
        return refuse(pass, "wrote a file that it was not given", error);
    g_autoptr(GString) text = g_string_new(NULL);
    auto_fd int folder = read_back(pass, &output->sha256, text, error)
                             ? fs_open_parent_inside(pass->driver->root, path, false, error)
                             : -1;
    if (folder < 0)
        return false;
    unlinkat(folder, path_name(path), 0);
    auto_fd int fd = openat(folder, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    return (fd >= 0 || fail_errno(error, "cannot write '%s'", path)) &&
           fs_write_all(fd, text->str, text->len, path, error) && sandbox_give(fd, "", error);
}

static bool deliver(const Pass *pass, const UnitResult *result, GError **error)
{
    if ((result->folders && *result->folders) || (result->removed && *result->removed))
        return refuse(pass, "made a folder, or removed a file", error);
    list_each (const Output, output, result->outputs)
        if (!write_output(pass, output, error))
            return false;
    for (size_t i = 0; i < G_N_ELEMENTS(result->streams); i++)
        if (*result->streams[i].hex && !read_back(pass, &result->streams[i], pass->call->streams[i], error))
            return false;
    pass->call->status = (int)result->status;
    return true;
}

bool pass_run(PassDriver *driver, Api *api, PassCall *call, GError **error)
{
    g_auto(Pass) pass = {driver, api, call, g_array_new(false, false, sizeof(Staged))};
    bool has_run = false;
    g_autoptr(Record) record = make_command(&pass, error) ? obtain(&pass, &has_run, error) : NULL;
    if (!record || !deliver(&pass, record->result, error))
        return false;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&driver->lock);
    g_hash_table_insert(driver->records, g_strdup(pass.key.hex), g_strdup(record->digest.hex));
    driver->runs += has_run;
    return true;
}
