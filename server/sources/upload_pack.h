/* Answers a job's git as a server would that had only the refs which that job was shown. */
#pragma once

#include "common/project/fetch.h"
#include "server/sources/access.h"

/* With `is_dependency`, the wanted commits have no parents. Returns a file with git's reply and sets `*size`, or
 * returns -1. */
int upload_pack(const Visit *visit, const PackRequest *request, bool is_dependency, int64_t *size, GError **error);
