/* Asks the farm for what one job fetches, and keeps the record of that for its result.
 *
 * An address is looked up once, so a job never sees a branch move. Any thread may call these with an Api of its own,
 * except that ledger_free() and ledger_report() need the others to have ended.
 */
#pragma once

#include "common/project/fetch.h"
#include "workers/job/job.h"

typedef struct Ledger Ledger;

/* Borrows `job`. The caller owns the result. */
Ledger *ledger_new(const Job *job);
void ledger_free(Ledger *ledger);

/* One address, as one connection uses it. */
typedef struct Entry Entry;
typedef struct {
    Ledger *ledger;
    Api *api;
    Entry *entry;
    Fetch *answer; /* a repository's has all of its refs; only those that ledger_show_refs() gives may be shown */
} Lookup;

void lookup_clear(Lookup *lookup);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Lookup, lookup_clear)

/* `asked` has only its address. These three fail with words for the job, which also go to its log. The code is then
 * FARM_ERROR_FORBIDDEN for a refusal, and FARM_ERROR_NOT_FOUND for a file that its server lacks. */
bool ledger_look_up(Ledger *ledger, Api *api, const Fetch *asked, Lookup *lookup, GError **error);
/* Returns the file, or -1. */
int ledger_open_file(const Lookup *lookup, GError **error);
/* `call` has the sink for git's reply. `request` needs no `seen`. */
bool ledger_fetch_pack(const Lookup *lookup, const PackRequest *request, const ApiCall *call, GError **error);

/* Refs as fetch_select_refs() gives them, on which the job's result then depends. The caller owns them. */
json_t *ledger_show_refs(const Lookup *lookup, Words prefixes, Words tips);

/* Adds "fetched" to the job's result, if it asked for anything. */
void ledger_report(const Ledger *ledger, json_t *result);
/* The last failure, or NULL. It is FARM_ERROR_INVALID unless the farm is to blame for one. Borrows. */
const GError *ledger_failure(const Ledger *ledger);
