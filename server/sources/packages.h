/* conda packages, as blobs of a namespace. These block, within the visit's deadline. */
#pragma once

#include "common/project/pin.h"
#include "server/sources/access.h"

/* Downloads those of a list of Package that the namespace lacks, or has from elsewhere than their channels. */
bool packages_download(const Visit *visit, const GPtrArray *packages, GError **error);
