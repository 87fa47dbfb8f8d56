/* Ends this machine's copies of results when the farm purges any. */
#pragma once

#include "client/launcher/launch.h"

/* Names the farm, the key and the farm's last purge, which it asks for at most every few seconds. The local cache finds
 * only what was kept under the same name. While the farm is away the name stays, and the launch's `away` says why. */
Digest purges_epoch(Launch *launch);
