/* accelfarm.lock, which pins what a project's builds fetch. The caller owns what is returned.
 *
 * It is an object. "fetches" is a list as in fetch.h, and "deps" is another, each of which also has the "ref" that the
 * manifest names and its "commit". Other keys are left as they are.
 */
#pragma once

#include "common/base/bounds.h"
#include "common/project/fetch.h"

#define LOCK_NAME "accelfarm.lock"
#define MAX_LOCK_SIZE (16 * MIB)

/* Errors name the file. */
json_t *lock_read(GBytes *text, GError **error);

/* Pins what a finished job fetched, as the API shows it, unless the lock pins it already. */
bool lock_add_job(json_t *lock, const json_t *job, GError **error);

void lock_drop_pins(json_t *lock);

/* The entry of "deps" for an entry of the manifest's, or NULL. Borrows. */
const json_t *lock_find_dependency(const json_t *lock, const json_t *dependency);

/* Equal pins give equal text. */
char *lock_write(json_t *lock);
