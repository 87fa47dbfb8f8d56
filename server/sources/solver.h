/* Chooses conda packages, with micromamba. These block, within the visit's deadline. */
#pragma once

#include "common/project/pin.h"
#include "server/sources/access.h"

/* Where an allowed channel is served. The caller owns it. */
char *solver_locate(const Visit *visit, const char *channel, GError **error);

/* A list of Package, each after those that it depends on, which the caller owns. It keeps the releases of `earlier`, a
 * list that may be NULL, where they all still fit. Unless `fresh`, it may be the answer of some minutes ago. */
GPtrArray *solver_solve(const Visit *visit, const Declaration *declared, const char *machine, const GPtrArray *earlier,
                        bool fresh, GError **error);
