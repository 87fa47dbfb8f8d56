/* Finds the layers and variables of an OCI or Docker image for one CPU, wherever its documents lie. */
#pragma once

#include "common/base/bounds.h"
#include "common/project/environment.h"

#define MAX_IMAGE_DOCUMENT (4 * MIB)
#define MAX_IMAGE_SIZE (64 * GIB)
#define MAX_LAYERS 256

typedef struct {
    Digest sha256;
    int64_t size;
} Layer;

typedef struct {
    Digest manifest;
    GPtrArray *layers; /* of Layer, the lowest first */
    GStrv variables;
} Image;

extern const Shape image_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Image, shape_unref)

typedef struct {
    /* An index or a manifest; or, where `manifest` is given, that one's configuration. The caller owns the result. */
    GBytes *(*read)(const void *context, const Digest *digest, const Digest *manifest, GError **error);
    const void *context;
} ImageDocuments;

/* Checks each document against its digest. `machine` may be NULL, for any. Fails with FARM_ERROR_NO_TOOLCHAIN where
 * the image is only for other CPUs. The caller owns the result. */
Image *image_read(const ImageDocuments *documents, const Digest *top, const char *machine, GError **error);

/* For "sha256:" and hex digits, which may be NULL. */
bool image_parse_digest(const char *text, Digest *digest);

/* The layers' digests, as a text list that the caller owns. */
GPtrArray *image_layer_digests(const Image *image);
