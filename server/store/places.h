/* Where a farm keeps its data: its folder, its database and its bucket. */
#pragma once

#define PLACE_DATABASE "farm.db"
#define PLACE_MOVED PLACE_DATABASE ".moved" /* SQLite's file, once the farm is on PostgreSQL */
#define PLACE_BLOBS "blobs"
#define PLACE_MIRRORS "git"
#define PLACE_OWNER "client.json"
#define PLACE_WORKER "worker.json"

typedef struct {
    char *state, *database, *blobs; /* as those options give them; the last two may be NULL */
    char *embedded, *moved, *folder, *mirrors, *owner, *worker; /* the paths of the names above, in that order */
} Places;
