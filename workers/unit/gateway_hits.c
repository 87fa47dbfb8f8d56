/* The hits that the worker serves by itself. Each look that a launcher takes at a file stops it for the job's observer,
 * so the worker checks the record and writes the outputs, from outside. Whatever is unusual is left to the launcher. */
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/traits.h"
#include "common/observe/holds.h"
#include "common/project/layout.h"
#include "workers/unit/gateway_state.h"

#include <string.h>
#include <unistd.h>

#define MAX_MESSAGES MIB

static bool is_in_workspace(const char *path)
{
    return path_any_holds(WORDS(LAYOUT_SRC, LAYOUT_BUILD, LAYOUT_PREFIX, LAYOUT_PLAN), path) &&
           !path_below(path, LAYOUT_PLAN "/real");
}

static int open_folder(const char *path, const void *gateway)
{
    return fs_find_folder_inside(((const Gateway *)gateway)->job->workspace, path_below(path, LAYOUT_ROOT));
}

static bool is_never(const char *path G_GNUC_UNUSED, const void *context G_GNUC_UNUSED)
{
    return false;
}

/* Beside its workspace, a job's sandbox has only the system that a unit's has, and these. */
static bool holds_in_any_job(const Seen *seen)
{
    g_autofree char *path = seen_path(seen);
    if (seen_is_absent(seen->kind))
        return !path_any_holds(WORDS(LAYOUT_ROOT, UNIT_TMP, "/tmp", "/dev", "/proc", "/sys"), path);
    return seen->kind == SEEN_FOLDER && !*seen->value &&
           text_is_among(path, WORDS(LAYOUT_ROOT, LAYOUT_SRC, LAYOUT_BUILD, LAYOUT_PREFIX, LAYOUT_PLAN));
}

static bool holds(const Gateway *gateway, const Record *record)
{
    g_autoptr(GArray) own = g_array_new(false, false, sizeof(Seen));
    array_each (const Seen, seen, record->seen) {
        if (traits_uses_jobserver(seen->name) ||
            (!seen->toolchain && !is_in_workspace(seen->folder) && !holds_in_any_job(seen)))
            return false;
        if (!seen->toolchain && is_in_workspace(seen->folder))
            g_array_append_vals(own, seen, 1);
    }
    g_autoptr(GHashTable) links = shape_map_new();
    CallersFs fs = {gateway->task->worker->memo, .is_callers = is_never, .context = gateway, open_folder};
    if (!observation_holds(own, &fs, NULL, links) || g_hash_table_size(links) > 0 ||
        !job_watch_admits(gateway->watch, record))
        return false;
    job_watch_use_all(gateway->watch, own);
    return true;
}

static bool is_plain(const UnitResult *result)
{
    bool plain = !result->uncached && !result->programs && !result->variables && !result->terminal &&
                 !result->folder_modes && !(result->folders && *result->folders) &&
                 !(result->removed && *result->removed);
    list_each (const Output, output, result->outputs) {
        g_autofree char *path = path_join("/", output->path);
        plain &= !output->link && !output->private && !output->same_as &&
                 path_any_holds(WORDS(LAYOUT_SRC, LAYOUT_BUILD), path);
    }
    return plain;
}

static bool read_messages(const Worker *worker, const Digest *digest, char **text)
{
    g_autoptr(GBytes) bytes = *digest->hex ? store_read(worker->store, digest, MAX_MESSAGES, NULL) : NULL;
    *text = bytes ? g_strndup(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes)) : NULL;
    return !*digest->hex || (bytes && strlen(*text) == g_bytes_get_size(bytes));
}

/* Leaves nothing where it fails, as it does if there is a file already. */
static bool write_output(const Gateway *gateway, const Output *output)
{
    const Worker *worker = gateway->task->worker;
    g_autofree char *path = path_join("/", output->path), *folder = g_path_get_dirname(path);
    auto_fd int from = store_open_checked(worker->store, worker->memo, &output->sha256);
    auto_fd int parent = from < 0 ? -1 : open_folder(folder, gateway);
    auto_fd int fd = parent < 0 ? -1
                                : openat(parent, path_name(path), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                                         output->executable ? 0755 : 0644);
    if (fd < 0)
        return false;
    /* It is no longer a name that the source might come to have. */
    job_watch_note(&(Access){ACCESS_CREATE, path}, gateway->watch);
    bool written = fs_copy(from, fd, path, NULL) && sandbox_give(fd, "", NULL);
    if (output->executable)
        fs_close_program(&fd);
    if (!written)
        unlinkat(parent, path_name(path), 0);
    return written;
}

/* A unit has no other PATH than the toolchain's, and the lent programs are none that a compiler runs. */
bool gateway_is_usual_path(const Gateway *gateway, const char *digest)
{
    g_autofree char *own = toolchain_path(gateway->task->toolchain);
    g_autofree char *with_lent = g_strconcat(own, ":" LAYOUT_LENT "/bin", NULL);
    strv_each (path, WORDS(own, with_lent))
        if (g_str_has_prefix(digest, digest_of(path, strlen(path)).hex))
            return true;
    return false;
}

/* The launcher says whether its umask and its terminal are the usual ones, and what its PATH is. */
bool gateway_is_called_plainly(const Gateway *gateway, const ApiCall *call)
{
    const char *said = strstr(call->target, "plain=");
    return said && gateway_is_usual_path(gateway, said + strlen("plain="));
}

UnitReply *gateway_deliver(Gateway *gateway, const Record *record)
{
    const Worker *worker = gateway->task->worker;
    const UnitResult *result = record->result;
    g_autoptr(UnitReply) reply = shape_new(&unit_reply_shape);
    if (!is_plain(result) || !holds(gateway, record) ||
        !read_messages(worker, &result->streams[0], &reply->streams[0]) ||
        !read_messages(worker, &result->streams[1], &reply->streams[1]))
        return NULL;
    /* The launcher replaces those that were written before one that fails. */
    list_each (const Output, output, result->outputs)
        if (!write_output(gateway, output))
            return NULL;
    gateway_give(gateway, record, record);
    reply->state = g_strdup(REPLY_DELIVERED);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&gateway->lock);
    gateway->cached++;
    gateway->microseconds_saved += CLAMP(result->microseconds, 0, G_TIME_SPAN_DAY);
    return g_steal_pointer(&reply);
}

/* The observation covers the files that "named" stands for. */
Digest gateway_memo_key(const Gateway *gateway, json_t *command)
{
    json_object_del(command, "named");
    g_autoptr(json_t) whole = json_pack("[O?sI]", command, gateway->task->toolchain->identity.hex,
                                        (json_int_t)gateway->task->lease->grant->purged_at);
    return json_canonical_digest(whole);
}

UnitReply *gateway_deliver_remembered(Gateway *gateway, json_t *command, bool must_be_silent)
{
    const Worker *worker = gateway->task->worker;
    Digest key = gateway_memo_key(gateway, command), digest;
    /* No observation shows that the job has a command's stdin. */
    bool may_hit = !gateway->task->lease->grant->no_cache && !json_object_get(command, "stdin");
    g_autoptr(Record) record =
        may_hit && blob_memo_get(worker->blob_memo, &key, &digest) ? record_load(worker->store, &digest, NULL) : NULL;
    if (!record || (must_be_silent && (*record->result->streams[0].hex || *record->result->streams[1].hex)))
        return NULL;
    UnitReply *reply = gateway_deliver(gateway, record);
    g_autoptr(GPtrArray) blobs = reply ? record_blobs(record->result) : NULL;
    list_each (const char, hex, blobs)
        if (digest_parse(hex, &key))
            store_touch_seldom(worker->store, &key);
    if (reply)
        store_touch_seldom(worker->store, &digest);
    return reply;
}

bool gateway_find_hit(Gateway *gateway, Api *api G_GNUC_UNUSED, const ApiCall *call, GError **error)
{
    g_autoptr(json_t) command = call->body ? json_parse_bytes(call->body, "a command", NULL) : NULL;
    g_autoptr(UnitReply) reply =
        gateway_is_called_plainly(gateway, call) ? gateway_deliver_remembered(gateway, command, false) : NULL;
    return gateway_answer(call, reply ? shape_encode(&unit_reply_shape, reply) : json_object(), error);
}
