/* Copies a whole farm from SQLite to PostgreSQL. */
#pragma once

#include "server/db/db.h"

typedef enum {
    COPY_WANTED, /* `to` is empty, or holds an earlier copy that no daemon has served */
    COPY_IN_USE, /* `to` holds all that `from` does, and has gone on from there */
} CopyStage;

/* Fails with FARM_ERROR_CONFLICT where neither holds, so that a copy would lose something. */
bool copy_find_stage(Db *from, Db *to, CopyStage *stage, GError **error);

/* All or nothing; nothing at the stage COPY_IN_USE. Sets `*rows` to how many it copied. */
bool copy_tables(Db *from, Db *to, int64_t *rows, GError **error);
