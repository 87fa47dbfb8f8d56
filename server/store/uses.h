/* Uses of blobs that are yet to be written down. Any thread may call any function except uses_free(). */
#pragma once

#include "server/db/db.h"

typedef struct Uses Uses;

/* The caller owns the result. */
Uses *uses_new(void);
void uses_free(Uses *uses);

/* Never waits for the database. False where too many are waiting. */
bool uses_note(Uses *uses, const char *namespace, const Digest *digest);

/* Whether they are many, or have waited long. Until then, a blob that is read again costs no second write. */
bool uses_are_due(Uses *uses);

/* Outside a transaction. Uses that cannot be written, as on a full disk, are dropped. */
void uses_save(Uses *uses, Db *db);
