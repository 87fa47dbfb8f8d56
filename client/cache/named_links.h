/* What a save makes of a path that is a link, or passes through one. */
#pragma once

#include "client/cache/root.h"
#include "common/base/text.h"

/* Has `root`, which is `folder`, follow the links to folders in `paths`: whoever names a folder means its contents. A
 * link that leads to something that is saved anyway stays a link, as does one to a file. */
void named_links_follow(Root *root, const char *folder, Words paths);
