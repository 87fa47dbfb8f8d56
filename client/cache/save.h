/* Puts files and folders in the CI cache, and sends only the chunks that it lacks. */
#pragma once

#include "client/cache/root.h"
#include "common/content/digest_memo.h"
#include "common/net/api.h"

/* `paths` are as walk_relative() gives them, inside `root`. The caller owns the report: "key", "scope", "files",
 * "size", and as "uploaded" the bytes of chunks on the wire. */
json_t *save_entry(const Config *config, Api *api, DigestMemo *memo, const char *key, const Root *root, Words paths,
                   GError **error);
