#include "server/sources/image.h"

#include <string.h>

/* Of indexes and manifests, which may nest and repeat. */
#define MAX_READS 16

/* clang-format off */
static const Shape layer_shape = SHAPE(Layer, "a layer",
    MEMBER(Layer, sha256, AS_DIGEST, REQUIRED),
    MEMBER(Layer, size, AS_NUMBER));

const Shape image_shape = SHAPE(Image, "an image",
    MEMBER(Image, manifest, AS_DIGEST, REQUIRED),
    MEMBER(Image, layers, AS_LIST, .shape = &layer_shape),
    MEMBER(Image, variables, AS_WORDS));
/* clang-format on */

typedef struct {
    const ImageDocuments *documents;
    const char *architecture; /* or NULL */
    int reads;
    GPtrArray *others; /* a text list of the platforms that were passed over */
} Walk;

bool image_parse_digest(const char *text, Digest *digest)
{
    return text && g_str_has_prefix(text, "sha256:") && digest_parse(text + strlen("sha256:"), digest);
}

GPtrArray *image_layer_digests(const Image *image)
{
    GPtrArray *digests = text_list_new();
    list_each (const Layer, layer, image->layers)
        text_list_extend(digests, WORDS(layer->sha256.hex));
    return digests;
}

static bool read_descriptor(const json_t *descriptor, Digest *digest, GError **error)
{
    return image_parse_digest(json_text(descriptor, "digest"), digest) ||
           fail(error, FARM_ERROR_INVALID, "it is no OCI or Docker image whose parts have SHA-256 digests");
}

static json_t *read_document(const Walk *walk, const Digest *digest, const Digest *manifest, GError **error)
{
    g_autoptr(GBytes) text = walk->documents->read(walk->documents->context, digest, manifest, error);
    if (!text)
        return NULL;
    Digest found = digest_of(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    return digest_equal(&found, digest)
               ? json_parse_bytes(text, "a part of the image", error)
               : fail_null(error, FARM_ERROR_SOURCE, "what came for sha256:%s has the digest %s", digest->hex,
                           found.hex);
}

/* Only the baseline of a CPU runs on every worker. */
static bool fits(Walk *walk, const json_t *platform)
{
    const char *system = json_text_or(platform, "os", ""), *cpu = json_text_or(platform, "architecture", "");
    const char *variant = json_text_or(platform, "variant", "");
    if (g_str_equal(system, "linux") && (!walk->architecture || (g_str_equal(cpu, walk->architecture) &&
                                                                 text_is_among(variant, WORDS("", "v1", "v8")))))
        return true;
    g_autofree char *name = g_strdup_printf("%.16s/%.16s%s%.8s", system, cpu, *variant ? "/" : "", variant);
    if (!g_str_equal(system, "unknown") && walk->others->len < MAX_READS)
        text_list_add_once(walk->others, name);
    return false;
}

static bool add_layers(Image *image, const json_t *manifest, GError **error)
{
    int64_t total = 0;
    json_each (descriptor, json_object_get(manifest, "layers")) {
        Layer *layer = shape_new(&layer_shape);
        g_ptr_array_add(image->layers, layer);
        layer->size = CLAMP(json_int(descriptor, "size"), 0, MAX_IMAGE_SIZE + 1);
        if ((total += layer->size) > MAX_IMAGE_SIZE || image->layers->len > MAX_LAYERS)
            return fail(error, FARM_ERROR_TOO_LARGE, "it passes the limit of 64 GiB or %d layers", MAX_LAYERS);
        if (json_array_size(json_object_get(descriptor, "urls")) > 0)
            return fail(error, FARM_ERROR_FORBIDDEN, "one of its layers lies outside its registry");
        if (!read_descriptor(descriptor, &layer->sha256, error))
            return false;
    }
    return true;
}

static bool read_manifest(Walk *walk, const Digest *digest, const json_t *manifest, Image **found, GError **error)
{
    g_autoptr(Image) image = shape_new(&image_shape);
    *image = (Image){*digest, shape_list_new()};
    Digest name;
    g_autoptr(json_t) config =
        add_layers(image, manifest, error) && read_descriptor(json_object_get(manifest, "config"), &name, error)
            ? read_document(walk, &name, digest, error)
            : NULL;
    if (!config || !fits(walk, config))
        return config;
    g_autoptr(GPtrArray) given = json_to_words(json_object_get(json_object_get(config, "config"), "Env"));
    g_autoptr(GPtrArray) variables = text_list_new();
    list_each (const char, variable, given)
        if (*variable != '=' && strchr(variable, '='))
            text_list_extend(variables, WORDS(variable));
    image->variables = g_strdupv((char **)text_list_words(variables));
    *found = g_steal_pointer(&image);
    return true;
}

static bool search(Walk *walk, const Digest *digest, Image **found, GError **error)
{
    if (++walk->reads > MAX_READS)
        return fail(error, FARM_ERROR_TOO_LARGE, "it has more than %d indexes and manifests to try", MAX_READS);
    g_autoptr(json_t) document = read_document(walk, digest, NULL, error);
    if (!document || !json_object_get(document, "manifests"))
        return document && read_manifest(walk, digest, document, found, error);
    json_each (entry, json_object_get(document, "manifests")) {
        const json_t *platform = json_object_get(entry, "platform");
        Digest inner;
        g_autoptr(GError) cause = NULL;
        if (*found || (platform && !fits(walk, platform)))
            continue;
        /* An archive's index also lists the platforms that were not saved. */
        if ((!read_descriptor(entry, &inner, &cause) || !search(walk, &inner, found, &cause)) &&
            !error_is(cause, FARM_ERROR_NOT_FOUND))
            return fail_with(error, &cause);
    }
    return true;
}

Image *image_read(const ImageDocuments *documents, const Digest *top, const char *machine, GError **error)
{
    const char *architecture = g_strcmp0(machine, "x86_64") == 0    ? "amd64"
                               : g_strcmp0(machine, "aarch64") == 0 ? "arm64"
                                                                    : machine;
    g_autoptr(GPtrArray) others = text_list_new();
    Image *image = NULL;
    if (!search(&(Walk){documents, architecture, 0, others}, top, &image, error) || image)
        return image;
    g_autofree char *list = text_join(", ", text_list_words(others));
    return fail_null(error, FARM_ERROR_NO_TOOLCHAIN, "it holds nothing for linux%s%s%s%s", machine ? "/" : "",
                     machine ? architecture : "", *list ? ", only for " : "", list);
}
