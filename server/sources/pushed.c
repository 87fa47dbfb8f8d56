#include "server/sources/pushed.h"

#include "common/base/path.h"
#include "common/content/archive_reader.h"
#include "server/db/environments.h"
#include "server/sources/web.h"

#include <string.h>

#define MAX_ENTRIES 4096

typedef struct {
    const Visit *visit;
    json_t *files; /* a descriptor for each path; for a link, the path that it leads to */
    int64_t bytes;
} Import;

static GBytes *read_document(const void *context, const Digest *digest, const Digest *manifest G_GNUC_UNUSED,
                             GError **error)
{
    const Visit *visit = context;
    int64_t size;
    if (!storage_size(visit->storage, visit->namespace, digest, &size, error))
        return NULL;
    return size < 0 ? fail_null(error, FARM_ERROR_NOT_FOUND, "its part sha256:%s is missing", digest->hex)
                    : storage_read(visit->storage, visit->namespace, digest, MAX_IMAGE_DOCUMENT, error);
}

static Image *read_whole(const Visit *visit, const Digest *top, const char *machine, GError **error)
{
    g_autoptr(Image) image = image_read(&(ImageDocuments){read_document, visit}, top, machine, error);
    g_autoptr(GPtrArray) layers = image ? image_layer_digests(image) : NULL;
    g_autoptr(GPtrArray) missing =
        layers ? storage_missing(visit->storage, visit->namespace, BUILDS_SCOPE, layers, error) : NULL;
    if (missing && missing->len > 0)
        return fail_null(error, FARM_ERROR_NOT_FOUND, "its layer sha256:%s is missing", (char *)missing->pdata[0]);
    return missing ? g_steal_pointer(&image) : NULL;
}

/* That the namespace has such a blob is not enough: knowing a digest must not let a job read it. */
Image *pushed_read(const Visit *visit, const char *digest, const char *machine, GError **error)
{
    Digest top;
    bool known;
    g_autoptr(GError) cause = NULL;
    if (!environments_has(visit->storage->db, visit->namespace, digest, &known, error))
        return NULL;
    Image *image = known && image_parse_digest(digest, &top) ? read_whole(visit, &top, machine, &cause) : NULL;
    if (image || (cause && !error_is(cause, FARM_ERROR_NOT_FOUND)))
        return image ? image : fail_with_null(error, &cause);
    return fail_null(error, FARM_ERROR_INVALID, "%s; send it with 'accelfarm env push FILE'",
                     known ? "the farm has evicted it" : "the farm has no such image");
}

static json_t *describe(const Digest *digest, int64_t size)
{
    return json_pack("{ss+ sI}", "digest", "sha256:", digest->hex, "size", (json_int_t)size);
}

static bool add_entry(Reader *reader, struct archive_entry *entry, const char *path, void *context, GError **error)
{
    Import *import = context;
    if (json_object_size(import->files) == MAX_ENTRIES)
        return fail(error, FARM_ERROR_INVALID, "it holds more than %d files, which no saved image does", MAX_ENTRIES);
    /* `docker save` links a layer that two folders share. */
    if (archive_entry_symlink(entry) || archive_entry_hardlink(entry)) {
        g_autofree char *folder = g_strconcat("/", path, "/..", NULL);
        g_autofree char *target = archive_entry_symlink(entry)
                                      ? g_canonicalize_filename(archive_entry_symlink(entry), folder)
                                      : g_canonicalize_filename(archive_entry_hardlink(entry), "/");
        json_object_set_new(import->files, path, json_string(target + 1));
        return true;
    }
    if (archive_entry_filetype(entry) != AE_IFREG)
        return true;
    const Storage *storage = import->visit->storage;
    g_autoptr(TempFile) file = evictor_admits(storage->evictor, import->bytes + archive_entry_size(entry), error)
                                   ? reader_take_file(reader, storage->store, MAX_IMAGE_SIZE - import->bytes, error)
                                   : NULL;
    if (!file)
        return false;
    import->bytes += temp_file_size(file);
    json_object_set_new(import->files, path, describe(temp_file_digest(file), temp_file_size(file)));
    return web_keep(import->visit, file, error) && visit_wait(import->visit, 0, error);
}

static json_t *find_file(const Import *import, const char *path)
{
    json_t *file = path ? json_object_get(import->files, path) : NULL;
    return json_is_string(file) ? json_object_get(import->files, json_string_value(file)) : file;
}

static json_t *parse_file(const Import *import, const char *path, GError **error)
{
    Digest digest;
    if (!image_parse_digest(json_text(find_file(import, path), "digest"), &digest))
        return fail_null(error, FARM_ERROR_INVALID,
                         "it has no index.json and no manifest.json; write it with 'docker save', 'podman save' or "
                         "'skopeo copy ... oci-archive:FILE', and not with 'export'");
    g_autoptr(GBytes) text = read_document(import->visit, &digest, NULL, error);
    return text ? json_parse_bytes(text, path, error) : NULL;
}

static json_t *refuse_several(size_t count, GError **error)
{
    return fail_null(error, FARM_ERROR_INVALID, "it holds %zu images; save one to an archive", count);
}

/* Several entries are one image where each is for a platform of its own, or is another name for the first. */
static json_t *find_in_index(const Import *import, GError **error)
{
    g_autoptr(json_t) index = parse_file(import, "index.json", error);
    const json_t *entries = json_object_get(index, "manifests"), *first = json_array_get(entries, 0);
    g_autoptr(json_t) digests = json_object(), platforms = json_object();
    json_each (entry, entries) {
        g_autofree char *platform =
            json_object_get(entry, "platform") ? json_canonical(json_object_get(entry, "platform")) : NULL;
        json_object_set(digests, json_text_or(entry, "digest", ""), json_null());
        json_object_set(platforms, platform, json_null());
    }
    size_t count = json_object_size(digests);
    if (!index || (count != 1 && (count == 0 || json_object_size(platforms) != count)))
        return index ? refuse_several(count, error) : NULL;
    const json_t *notes = json_object_get(first, "annotations");
    return json_pack(
        "{ss* ss*}", "image", json_text(count == 1 ? first : find_file(import, "index.json"), "digest"), "name",
        json_text_or(notes, "io.containerd.image.name", json_text(notes, "org.opencontainers.image.ref.name")));
}

/* Docker's older format names files, and has no manifest with digests. */
static json_t *find_in_list(const Import *import, GError **error)
{
    g_autoptr(json_t) list = parse_file(import, "manifest.json", error);
    if (json_array_size(list) != 1)
        return list ? refuse_several(json_array_size(list), error) : NULL;
    const json_t *saved = json_array_get(list, 0);
    g_autoptr(json_t) manifest = json_pack("{si sO* s[]}", "schemaVersion", 2, "config",
                                           find_file(import, json_text(saved, "Config")), "layers");
    json_each (path, json_object_get(saved, "Layers"))
        if (json_array_append(json_object_get(manifest, "layers"), find_file(import, json_string_value(path))) < 0)
            return fail_null(error, FARM_ERROR_INVALID, "it lacks a layer that its manifest.json names");
    Digest digest;
    return web_keep_json(import->visit, manifest, &digest, error)
               ? json_pack("{ss+ ss*}", "image", "sha256:", digest.hex, "name",
                           json_string_value(json_array_get(json_object_get(saved, "RepoTags"), 0)))
               : NULL;
}

json_t *pushed_import(const Visit *visit, int fd, GError **error)
{
    g_autoptr(json_t) files = json_object();
    g_autoptr(Reader) reader = reader_of_fd(fd);
    Import import = {visit, files};
    if (!reader_visit(reader, add_entry, &import, error))
        return NULL;
    g_autoptr(json_t) found = (json_object_get(files, "index.json") ? find_in_index : find_in_list)(&import, error);
    Digest top;
    if (!image_parse_digest(json_text(found, "image"), &top))
        return found ? fail_null(error, FARM_ERROR_INVALID, "its image has no SHA-256 digest") : NULL;
    g_autoptr(GError) cause = NULL;
    g_autoptr(Image) image = read_whole(visit, &top, NULL, &cause);
    if (!image)
        return fail_as_null(error, FARM_ERROR_INVALID, &cause);
    return environments_note(visit->storage->db, visit->namespace, json_text(found, "image"), found, import.bytes,
                             error)
               ? g_steal_pointer(&found)
               : NULL;
}
