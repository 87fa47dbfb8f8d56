/* accelfarm.lock, which pins what a project's builds fetch. The caller owns what is returned.
 *
 * It is an object. "fetches" is a list as in fetch.h, and "deps" is another, each of which also has the "ref" that the
 * manifest names and its "commit". "environments" is a list of Pin. Other keys are left as they are.
 */
#pragma once

#include "common/base/bounds.h"
#include "common/project/fetch.h"
#include "common/project/pin.h"

#define LOCK_NAME "accelfarm.lock"
#define MAX_LOCK_SIZE (16 * MIB)

/* Errors name the file. */
json_t *lock_read(GBytes *text, GError **error);

/* Pins what a finished job fetched, as the API shows it, unless the lock pins it already. */
bool lock_add_job(json_t *lock, const json_t *job, GError **error);

void lock_drop_pins(json_t *lock);

/* The entry of "deps" for an entry of the manifest's, or NULL. Borrows. */
const json_t *lock_find_dependency(const json_t *lock, const json_t *dependency);

/* NULL where the lock has none for these. */
Pin *lock_find_environment(const json_t *lock, const Declaration *declared, const char *machine);

/* What the manifest's entry of that name used on that CPU, whatever it declared then; or NULL. */
Pin *lock_find_earlier_environment(const json_t *lock, const char *name, const char *machine);

/* Pins a job's environment for its entry, in place of what that had. Says whether the lock lacked it. */
bool lock_add_environment(json_t *lock, const json_t *job);

/* Equal pins give equal text. */
char *lock_write(json_t *lock);
