#include "client/build/install.h"

#include "client/build/compile_database.h"
#include "client/build/follow.h"
#include "client/build/out_file.h"
#include "client/build/results_text.h"
#include "common/attest/dsse.h"
#include "common/attest/provenance.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/transfer.h"
#include "common/project/artifact.h"

#include <errno.h>
#include <string.h>
#include <unistd.h>

static bool check_result(const json_t *job, const json_t *artifacts, GError **error)
{
    g_autoptr(GError) cause = NULL;
    return (artifacts_check(artifacts, &cause) && text_check_name("a job's name", json_text(job, "name"), &cause)) ||
           fail(error, FARM_ERROR_CORRUPT, "refusing the farm's result: %s", cause->message);
}

static json_t *signed_artifacts(const Installer *installer, const json_t *job, GError **error)
{
    g_autoptr(json_t) statement = dsse_open(json_object_get(job, "provenance"), &installer->config->farm_key, error);
    if (!statement)
        return NULL;
    const json_t *request = provenance_request(statement);
    bool same = g_strcmp0(provenance_job_id(statement), json_text(job, "id")) == 0 &&
                (!installer->settings || json_equal(installer->settings, json_object_get(request, "manifest")));
    json_each_member (key, installer->source)
        same = same && json_equal(json_object_get(installer->source, key),
                                  json_object_get(json_object_get(request, "source"), key));
    if (!same)
        return fail_null(error, FARM_ERROR_CORRUPT,
                         "the farm's signed result is for another build than the one asked for");
    return provenance_artifacts(statement);
}

static bool is_in_place(const Installer *installer, int folder, const json_t *artifact)
{
    g_autofree char *path = json_to_bytes(json_object_get(artifact, "path"));
    g_autofree char *target = json_to_bytes(json_object_get(artifact, "link"));
    auto_fd int parent = fs_open_parent_inside(folder, path, false, NULL);
    if (parent < 0)
        return false;
    if (target) {
        g_autofree char *found = fs_read_link(parent, path_name(path), NULL);
        return g_strcmp0(found, target) == 0;
    }
    struct stat status;
    Digest digest;
    return fstatat(parent, path_name(path), &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISREG(status.st_mode) &&
           status.st_size == json_int(artifact, "size") &&
           (bool)(status.st_mode & S_IXUSR) == json_flag(artifact, "executable") &&
           digest_memo_get(installer->memo, parent, path_name(path), &status, &digest, NULL) &&
           g_str_equal(digest.hex, json_text(artifact, "sha256"));
}

static void remove_with_empty_folders(int folder, char *path)
{
    for (int flags = 0;; flags = AT_REMOVEDIR) {
        auto_fd int parent = fs_open_parent_inside(folder, path, false, NULL);
        if (parent < 0 || unlinkat(parent, path_name(path), flags) < 0 || !strchr(path, '/'))
            return;
        *strrchr(path, '/') = '\0';
    }
}

/* What an earlier build's provenance, or an earlier failure's list, says that it left in the folder. */
static json_t *read_record(int out, const char *record)
{
    g_autoptr(GBytes) text = fs_read_file(out, record, 256 * MIB, NULL);
    g_autoptr(json_t) saved = text ? json_parse_bytes(text, record, NULL) : NULL;
    if (g_str_has_suffix(record, FAILURE_SUFFIX))
        return json_incref(json_object_get(saved, "artifacts"));
    g_autoptr(json_t) statement = saved ? dsse_open(saved, NULL, NULL) : NULL;
    return provenance_artifacts(statement);
}

static void remove_outdated(const Installer *installer, int out, const char *record, int folder,
                            const json_t *artifacts)
{
    g_autoptr(json_t) earlier = read_record(out, record);
    g_autoptr(json_t) current = json_object();
    json_each (artifact, artifacts)
        json_object_set(current, json_text(artifact, "path"), artifact);
    if (!artifacts_check(earlier, NULL))
        return;
    json_each (artifact, earlier) {
        g_autofree char *path = json_to_bytes(json_object_get(artifact, "path"));
        if (!json_object_get(current, json_text(artifact, "path")) && is_in_place(installer, folder, artifact))
            remove_with_empty_folders(folder, path);
    }
}

static bool place(Store *store, int folder, const json_t *artifact, GError **error)
{
    g_autofree char *path = json_to_bytes(json_object_get(artifact, "path"));
    g_autofree char *target = json_to_bytes(json_object_get(artifact, "link"));
    auto_fd int parent = fs_open_parent_inside(folder, path, true, error);
    if (parent < 0)
        return false;
    if (target)
        return ((unlinkat(parent, path_name(path), 0) == 0 || errno == ENOENT) &&
                symlinkat(target, parent, path_name(path)) == 0) ||
               fail_errno(error, "cannot write '%s'", path);
    Digest digest;
    g_autoptr(TempFile) temp = temp_file_new(parent, json_flag(artifact, "executable") ? 0777 : 0666, error);
    return temp && json_digest(artifact, "sha256", &digest, error) &&
           store_copy_to(store, &digest, temp_file_fd(temp), path, error) &&
           temp_file_commit(temp, parent, path_name(path), error);
}

/* All of them arrive before any is replaced, so that a cut download leaves the earlier build whole. */
static bool download_and_place(const Installer *installer, Store *store, int folder, const json_t *wanted,
                               GError **error)
{
    g_autoptr(GPtrArray) digests = artifacts_digests(wanted);
    g_autoptr(GError) cause = NULL;
    if (!transfer_download(installer->api, store, digests, &cause)) {
        if (error_is(cause, FARM_ERROR_CORRUPT))
            return fail_as(error, FARM_ERROR_INCOMPLETE, &cause);
        return fail_with(error, &cause);
    }
    json_each (artifact, wanted)
        if (!place(store, folder, artifact, error))
            return false;
    return true;
}

static bool update_folder(const Installer *installer, int folder, const json_t *artifacts, GError **error)
{
    g_autoptr(json_t) wanted = json_array();
    json_each (artifact, artifacts)
        if (!is_in_place(installer, folder, artifact))
            json_array_append(wanted, artifact);
    if (json_array_size(wanted) == 0)
        return true;
    g_autofree char *random = text_random_hex(8);
    g_autofree char *arrivals = g_strconcat(installer->out, "/.accelfarm-", random, NULL);
    g_autoptr(Store) store = store_open(arrivals, error);
    bool updated = store && download_and_place(installer, store, folder, wanted, error);
    fs_remove(AT_FDCWD, arrivals, NULL);
    return updated;
}

static bool remove_record(int out, const char *record, GError **error)
{
    return unlinkat(out, record, 0) == 0 || errno == ENOENT || fail_errno(error, "cannot remove '%s'", record);
}

/* `provenance` is NULL for a job that failed. */
static bool install(const Installer *installer, const json_t *job, const json_t *artifacts, const json_t *provenance,
                    GError **error)
{
    g_autofree char *path = path_join(installer->out, json_text(job, "name"));
    g_autofree char *success = g_strconcat(json_text(job, "name"), PROVENANCE_SUFFIX, NULL);
    g_autofree char *failure = g_strconcat(json_text(job, "name"), FAILURE_SUFFIX, NULL);
    auto_fd int folder = fs_make_folder(path, 0777, error);
    auto_fd int out = folder < 0 ? -1 : fs_open_folder(AT_FDCWD, installer->out, error);
    if (out < 0)
        return false;
    strv_each (record, WORDS(success, failure))
        remove_outdated(installer, out, record, folder, artifacts);
    /* The earlier provenance goes before the first file that it does not cover arrives. */
    if (!remove_record(out, provenance ? failure : success, error) ||
        !update_folder(installer, folder, artifacts, error))
        return false;
    g_autoptr(json_t) list = json_pack("{ss? sO}", "job", json_text(job, "id"), "artifacts", artifacts);
    g_autofree char *text = json_pretty(provenance ? provenance : list);
    return out_file_write(out, provenance ? success : failure, text, error);
}

/* A job with `reports` replaces the folder even if it wrote none, or CI would publish those of an earlier run. */
static bool replaces_folder(const Installer *installer, const json_t *job)
{
    g_autofree char *failure = g_strconcat(installer->out, "/", json_text_or(job, "name", ""), FAILURE_SUFFIX, NULL);
    return json_array_size(json_object_get(job, "artifacts")) > 0 ||
           json_array_size(json_object_get(json_object_get(job, "manifest"), "reports")) > 0 ||
           g_file_test(failure, G_FILE_TEST_EXISTS);
}

bool install_results(const Installer *installer, const json_t *job, DisplayRow *row, GError **error)
{
    bool succeeded = job_exit_status(job) == 0;
    if (!succeeded && (g_strcmp0(json_text(job, "state"), "failed") != 0 || json_flag(job, "purged")))
        return true;
    g_autoptr(json_t) artifacts =
        succeeded ? signed_artifacts(installer, job, error) : json_incref(json_object_get(job, "artifacts"));
    if ((succeeded && !artifacts) || !check_result(job, artifacts, error))
        return false;
    results_text_tests(row, json_object_get(job, "tests"));
    if ((succeeded || replaces_folder(installer, job)) &&
        !install(installer, job, artifacts, succeeded ? json_object_get(job, "provenance") : NULL, error))
        return false;
    g_autoptr(GError) cause = NULL;
    if (!compile_database_install(installer->api, job, installer->out, installer->folder ? installer->folder : ".",
                                  &cause))
        display_say(row, DISPLAY_NOTE, COMPILE_COMMANDS_NAME " is not updated: %s", cause->message);
    return true;
}
