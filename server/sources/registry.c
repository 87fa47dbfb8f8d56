#include "server/sources/registry.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/sources/notes.h"
#include "server/sources/tool.h"
#include "server/sources/web.h"

#include <string.h>
#include <unistd.h>

typedef struct {
    const Visit *visit;
    char *repository, *tag;
    Registry registry;
    char *folder;
    GBytes *tagged; /* the document that the tag names, if it was asked for */
    Digest top;
} Pull;

static void pull_clear(Pull *pull)
{
    g_free(pull->repository);
    g_free(pull->tag);
    g_free(pull->folder);
    g_clear_pointer(&pull->tagged, g_bytes_unref);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Pull, pull_clear)

/* On a command line, other users of this machine would see the password. */
static bool write_credentials(const Pull *pull, const char *path, GError **error)
{
    const char *file = pull->registry.credentials;
    g_autofree char *header = file ? access_header(file, error) : NULL;
    g_autofree char *host = g_strndup(pull->repository, strcspn(pull->repository, "/"));
    g_autoptr(json_t) all =
        header ? json_pack("{s{s{ss}}}", "auths", host, "auth", strrchr(header, ' ') + 1) : json_pack("{s{}}", "auths");
    g_autofree char *text = json_canonical(all);
    return (header || !file) && g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error);
}

/* skopeo ends with: time="..." level=fatal msg="..." */
static bool complain(const Pull *pull, const char *complaint, GError **error)
{
    const char *start = g_strrstr(complaint, "msg=\"");
    g_autofree char *cause = start ? g_strcompress(start + strlen("msg=")) : g_strdup(complaint);
    g_autofree char *line = text_printable(cause);
    if (strstr(line, "manifest unknown") || strstr(line, "name unknown"))
        return fail(error, FARM_ERROR_INVALID, "the registry has no such image, tag or digest");
    if (strstr(line, "unauthorized") || strstr(line, "authentication required") || strstr(line, "denied"))
        return fail(error, FARM_ERROR_SOURCE, "the registry refuses %s: %s",
                    pull->registry.credentials ? "the farm's credentials"
                                               : "a farm without credentials=FILE in its --allow-image",
                    line);
    return fail(error, FARM_ERROR_SOURCE, "%s%s", line,
                strstr(line, "HTTP response to HTTPS") ? "; 'insecure' in --allow-image permits plain HTTP" : "");
}

static GBytes *run_skopeo(const Pull *pull, Words command, int64_t largest_file, GError **error)
{
    g_autofree char *name = text_random_hex(8), *credentials = g_strconcat(pull->folder, "/auth-", name, NULL);
    g_autoptr(GPtrArray) arguments = text_list_of(WORDS("skopeo", "--insecure-policy", *command));
    text_list_add_printf(arguments, "--authfile=%s", credentials);
    text_list_add_printf(arguments, "--%stls-verify=%s", g_str_equal(*command, "copy") ? "src-" : "",
                         pull->registry.insecure ? "false" : "true");
    text_list_extend(arguments, command + 1);
    g_autofree char *complaint = NULL;
    Tool tool = {text_list_words(arguments), pull->folder, .largest_file = largest_file};
    g_autoptr(GBytes) output =
        write_credentials(pull, credentials, error) ? tool_run(pull->visit, &tool, &complaint, error) : NULL;
    unlink(credentials);
    return output && (!complaint || complain(pull, complaint, error)) ? g_steal_pointer(&output) : NULL;
}

static char *address_of(const Pull *pull, const Digest *digest)
{
    return g_strconcat("docker://", pull->repository, digest ? "@sha256:" : ":", digest ? digest->hex : pull->tag,
                       NULL);
}

static GBytes *read_document(const void *context, const Digest *digest, const Digest *manifest, GError **error)
{
    const Pull *pull = context;
    if (pull->tagged && digest_equal(digest, &pull->top))
        return g_bytes_ref(pull->tagged);
    g_autofree char *address = address_of(pull, manifest ? manifest : digest);
    return run_skopeo(pull, WORDS("inspect", "--raw", address, manifest ? "--config" : NULL), 0, error);
}

static bool find_top(Pull *pull, const char *digest, GError **error)
{
    if (image_parse_digest(digest, &pull->top))
        return true;
    pull->tagged = read_document(pull, NULL, NULL, error);
    if (pull->tagged)
        pull->top = digest_of(g_bytes_get_data(pull->tagged, NULL), g_bytes_get_size(pull->tagged));
    return pull->tagged;
}

static Image *describe(const Pull *pull, const char *machine, GError **error)
{
    g_autofree char *topic = g_strjoin(" ", pull->top.hex, machine, NULL);
    g_autoptr(json_t) earlier = notes_recall(pull->folder, topic);
    Image *image = shape_decode(&image_shape, earlier, NULL);
    if (image || !(image = image_read(&(ImageDocuments){read_document, pull}, &pull->top, machine, error)))
        return image;
    /* A lock will name the manifest, where the tag named an index. */
    g_autoptr(json_t) note = shape_encode(&image_shape, image);
    g_autofree char *pinned = g_strjoin(" ", image->manifest.hex, machine, NULL);
    strv_each (each, WORDS(topic, pinned))
        notes_keep(pull->folder, each, note);
    return image;
}

static bool keep_layer(const Pull *pull, const Layer *layer, const char *blobs, GError **error)
{
    const Visit *visit = pull->visit;
    g_autofree char *path = path_join(blobs, layer->sha256.hex);
    g_autoptr(TempFile) file = store_begin(visit->storage->store, error);
    if (!file || !web_copy_file(visit, &(WebCall){RULE_IMAGE, .limit = layer->size, file}, path, error))
        return false;
    unlink(path);
    return digest_equal(temp_file_digest(file), &layer->sha256)
               ? web_keep_checked(visit, file, "layer", error)
               : fail(error, FARM_ERROR_SOURCE, "the layer %s arrived damaged", layer->sha256.hex);
}

/* skopeo fetches no layer whose name is in its destination already, and gives a layer its name once it is whole. */
static bool copy_layers(const Pull *pull, const Image *image, const GPtrArray *wanted, GError **error)
{
    g_autofree char *layout = path_join(pull->folder, "layout"), *blobs = path_join(layout, "blobs/sha256");
    auto_fd int fd = fs_make_folder(blobs, 0700, error);
    int64_t largest = MAX_IMAGE_DOCUMENT;
    list_each (const Layer, layer, fd < 0 ? NULL : image->layers) {
        struct stat status;
        largest = MAX(largest, layer->size);
        if (!text_is_among(layer->sha256.hex, text_list_words(wanted)))
            (void)!symlinkat("/dev/null", fd, layer->sha256.hex);
        else if (fstatat(fd, layer->sha256.hex, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
            unlinkat(fd, layer->sha256.hex, 0);
    }
    g_autofree char *from = address_of(pull, &image->manifest);
    g_autoptr(GBytes) output = fd < 0 ? NULL
                                      : run_skopeo(pull,
                                                   WORDS("copy", "--quiet", "--remove-signatures",
                                                         "--dest-oci-accept-uncompressed-layers", from, "oci:layout"),
                                                   largest, error);
    if (!output)
        return false;
    g_autoptr(GPtrArray) kept = text_list_new();
    list_each (const Layer, layer, image->layers) {
        const char *hex = layer->sha256.hex;
        if (text_is_among(hex, text_list_words(wanted)) && !text_is_among(hex, text_list_words(kept)) &&
            !keep_layer(pull, layer, blobs, error))
            return false;
        text_list_add_once(kept, hex);
    }
    return fs_remove(AT_FDCWD, layout, error);
}

static bool download(const Pull *pull, const Image *image, GError **error)
{
    const Visit *visit = pull->visit;
    g_autoptr(GPtrArray) all = image_layer_digests(image), wanted = web_list_wanted(visit, all, "layer", error);
    if (!wanted || wanted->len == 0)
        return wanted;
    int64_t size = 0;
    list_each (const Layer, layer, image->layers)
        size += layer->size;
    auto_fd int turn =
        evictor_admits(visit->storage->evictor, size, error) ? notes_take_turn(visit, pull->folder, error) : -1;
    g_autoptr(GPtrArray) left = turn < 0 ? NULL : web_list_wanted(visit, wanted, "layer", error);
    return left && (left->len == 0 || copy_layers(pull, image, left, error));
}

Image *registry_pull(const Visit *visit, const char *reference, const char *pinned, const char *machine, GError **error)
{
    const char *last = path_name(reference), *end = last + strcspn(last, ":@"), *digest = strchr(last, '@');
    g_auto(Pull) pull = {visit, g_strndup(reference, (size_t)(end - reference)),
                         *end == ':' ? g_strndup(end + 1, strcspn(end + 1, "@")) : g_strdup("latest")};
    g_autofree char *subject = g_strconcat("image ", pull.repository, NULL);
    if (!visit_registry(visit, pull.repository, &pull.registry, error) ||
        !(pull.folder = notes_open(visit, subject, error)))
        return NULL;
    visit_announce(visit, reference, pull.folder);
    g_autoptr(Image) image =
        find_top(&pull, digest ? digest + 1 : pinned, error) ? describe(&pull, machine, error) : NULL;
    return image && download(&pull, image, error) ? g_steal_pointer(&image) : NULL;
}
