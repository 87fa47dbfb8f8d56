/* What the queue works with. It is filled in before the daemon's threads start, and only read afterwards. */
#pragma once

#include "server/db/lanes.h"
#include "server/db/lookup_cache.h"
#include "server/store/storage.h"

/* Something that starts workers while work waits for them. Any thread may call these. */
typedef struct {
    /* Sets `*better` to whether a job should wait for one of its workers rather than go to `offer`, the best one now,
     * or NULL. Where they are known to lack what is needed, that replaces `*refusal`, if there is one. */
    bool (*is_better)(Db *db, const char *namespace, const Need *need, const Offer *offer, bool *better,
                      GError **refusal, GError **error);
    /* Appends what it is doing for a lane that no worker serves. */
    bool (*describe)(Db *db, const Lane *lane, GString *text, GError **error);
    /* Appends an Offer, without slots, for each toolchain that its workers had when they last ran. Sets `*unseen` where
     * it has a kind of worker that it has never seen, and with `start`, starts one of that kind. */
    bool (*add_offers)(Db *db, const char *namespace, bool start, GPtrArray *offers, bool *unseen, GError **error);
} Provider;

/* What a kept result's job fetched, and who asks whether it would get the same now. */
typedef struct {
    const char *namespace;
    const json_t *request, *fetched;
    bool may_wait;     /* for other servers */
    const char *watch; /* a name for that wait, or NULL */
} FetchCheck;

typedef struct {
    Db *db;
    const Storage *storage;
    const Provider *provider;
    /* Sets `*hold`. Any thread may call it. */
    bool (*check_fetches)(void *context, const FetchCheck *check, bool *hold, GError **error);
    void *context;
    LookupCache *lookups;
} Queue;
