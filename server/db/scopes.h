/* The CI cache's entries of all tools, as people browse them. */
#pragma once

#include "server/db/db.h"

/* Rows of "scope", "tool", "entries", "bytes" and the newest "created_at". It reads every entry of the namespace. */
json_t *scopes_totals(Db *db, const char *namespace, GError **error);

typedef struct {
    const char *namespace;
    const char *scope;
    const char *tool;
    const char *prefix;
    const char *after; /* a key, or "" */
} EntryFilter;

/* Whole rows, in the order of their keys. */
json_t *scopes_entries(Db *db, const EntryFilter *filter, int64_t limit, GError **error);
