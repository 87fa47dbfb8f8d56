#include "client/build/install.h"

#include "client/build/follow.h"
#include "common/attest/dsse.h"
#include "common/attest/provenance.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/transfer.h"
#include "common/project/artifact.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KERNELS_SHOWN 3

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
    g_autoptr(json_t) artifacts = provenance_artifacts(statement);
    g_autoptr(GError) cause = NULL;
    if (!same)
        fail(error, FARM_ERROR_CORRUPT, "the farm's signed result is for another build than the one asked for");
    else if (!artifacts_check(artifacts, &cause) || !text_check_name("a job's name", json_text(job, "name"), &cause))
        fail(error, FARM_ERROR_CORRUPT, "refusing the farm's result: %s", cause->message);
    else
        return g_steal_pointer(&artifacts);
    return NULL;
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

static void remove_outdated(const Installer *installer, int out, const char *record, int folder,
                            const json_t *artifacts)
{
    g_autoptr(GBytes) text = fs_read_file(out, record, 256 * MIB, NULL);
    g_autoptr(json_t) envelope = text ? json_parse_bytes(text, record, NULL) : NULL;
    g_autoptr(json_t) statement = envelope ? dsse_open(envelope, NULL, NULL) : NULL;
    g_autoptr(json_t) earlier = provenance_artifacts(statement);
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

bool install_artifacts(const Installer *installer, const json_t *job, GError **error)
{
    g_autoptr(json_t) artifacts = signed_artifacts(installer, job, error);
    if (!artifacts)
        return false;
    g_autofree char *path = path_join(installer->out, json_text(job, "name"));
    g_autofree char *record = g_strconcat(json_text(job, "name"), ".provenance.json", NULL);
    auto_fd int folder = fs_make_folder(path, 0777, error);
    auto_fd int out = folder < 0 ? -1 : fs_open_folder(AT_FDCWD, installer->out, error);
    if (out < 0)
        return false;
    remove_outdated(installer, out, record, folder, artifacts);
    g_autofree char *text = json_pretty(json_object_get(job, "provenance"));
    g_autoptr(TempFile) temp =
        update_folder(installer, folder, artifacts, error) ? temp_file_new(out, 0666, error) : NULL;
    return temp && temp_file_write(temp, text, strlen(text), error) && temp_file_commit(temp, out, record, error);
}

bool install_results(const Installer *installer, const json_t *job, DisplayRow *row G_GNUC_UNUSED, GError **error)
{
    return job_exit_status(job) != 0 || install_artifacts(installer, job, error);
}

static void add_list(GPtrArray *parts, const json_t *list)
{
    g_autoptr(GPtrArray) words = json_to_words(list);
    if (words->len > 0)
        g_ptr_array_add(parts, text_join(" ", text_list_words(words)));
}

static void add_kernels(GPtrArray *parts, const json_t *holds)
{
    int64_t count = json_int(holds, "kernel_count");
    if (count == 0)
        return;
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" G_GINT64_FORMAT " kernel%s:", count, count == 1 ? "" : "s");
    json_each (name, json_object_get(holds, "kernels"))
        if (name_index < KERNELS_SHOWN && json_is_string(name))
            g_string_append_printf(text, " %.60s", json_string_value(name));
    g_ptr_array_add(parts, g_string_free(g_string_append(text, count > KERNELS_SHOWN ? " ..." : ""), false));
}

/* An artifact's summary as one printable line, which is empty where `holds` is NULL. */
static char *holds_text(const json_t *holds)
{
    g_autoptr(GPtrArray) parts = text_list_new();
    add_list(parts, json_object_get(holds, "machines"));
    if (json_text(holds, "instruction_set"))
        g_ptr_array_add(parts, g_strdup(json_text(holds, "instruction_set")));
    if (json_text(holds, "glibc"))
        g_ptr_array_add(parts, g_strconcat("needs glibc ", json_text(holds, "glibc"), NULL));
    add_list(parts, json_object_get(holds, "gpu_archs"));
    add_kernels(parts, holds);
    g_autofree char *line = text_join(", ", text_list_words(parts));
    return text_printable(line);
}

void install_print(const char *out, const json_t *job)
{
    json_each (artifact, json_object_get(job, "artifacts")) {
        g_autofree char *name = json_to_bytes(json_object_get(artifact, "path"));
        g_autofree char *path = g_build_filename(out, json_text(job, "name"), name, NULL);
        g_autofree char *shown = text_printable(path);
        g_autofree char *holds = holds_text(json_object_get(artifact, "holds"));
        /* A script reads only paths from stdout. */
        if (*holds && !isatty(STDOUT_FILENO))
            fprintf(stderr, "%s: %s\n", shown, holds);
        printf("%s\n", shown);
        if (*holds && isatty(STDOUT_FILENO))
            printf("    %s\n", holds);
    }
}
