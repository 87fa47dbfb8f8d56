/* Pulls images from allowed registries, with skopeo. This blocks, within the visit's deadline. */
#pragma once

#include "server/sources/access.h"
#include "server/sources/image.h"

/* Afterwards the namespace has the image's layers. `pinned` stands for a tag, unless it is NULL. The errors are also
 * image_read()'s. The caller owns the result. */
Image *registry_pull(const Visit *visit, const char *reference, const char *pinned, const char *machine,
                     GError **error);
