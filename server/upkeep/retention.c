#include "server/upkeep/retention.h"

#include "server/db/upkeep.h"
#include "server/store/shares.h"

typedef struct {
    json_t *(*total)(Db *db, GError **error);
    json_t *(*by_party)(Db *db, GError **error);
    json_t *(*after)(Db *db, const json_t *row, GError **error);
    bool (*drop)(Db *db, const char *id, GError **error);
} Kind;

static const Kind logs = {upkeep_logs_total, upkeep_logs_by_party, upkeep_logs_after, upkeep_drop_log};
static const Kind jobs = {upkeep_jobs_total, upkeep_jobs_by_party, upkeep_jobs_after, upkeep_drop_job};

static json_t *find_excess(Db *db, const Kind *kind, int64_t room, GError **error)
{
    g_autoptr(json_t) total = kind->total(db, error);
    if (json_int(total, "size") <= room)
        return total ? json_object() : NULL;
    g_autoptr(json_t) parties = kind->by_party(db, error);
    return parties ? shares_excess(parties, room) : NULL;
}

static bool drop_from_page(Db *db, const Kind *kind, const json_t *page, json_t *excess, GError **error)
{
    g_autoptr(Transaction) transaction = NULL;
    json_each (row, page) {
        const char *party = json_text(row, "party");
        int64_t left = json_int(excess, party) - json_int(row, "size");
        if (left > 0)
            json_object_set_new(excess, party, json_integer(left));
        else
            json_object_del(excess, party);
        if (left >= 0 && !transaction)
            transaction = db_begin(db, error);
        if (left >= 0 && (!transaction || !kind->drop(db, json_text(row, "id"), error)))
            return false;
    }
    return !transaction || db_commit(transaction, error);
}

static bool trim(Db *db, const Kind *kind, int64_t room, GError **error)
{
    g_autoptr(json_t) excess = find_excess(db, kind, room, error);
    for (g_autoptr(json_t) last = NULL; json_object_size(excess) > 0;) {
        g_autoptr(json_t) page = kind->after(db, last, error);
        if (json_array_size(page) == 0)
            return page;
        if (!drop_from_page(db, kind, page, excess, error))
            return false;
        json_decref(last);
        last = json_incref(json_array_get(page, json_array_size(page) - 1));
    }
    return excess;
}

bool retention_trim_logs(Db *db, int64_t size, GError **error)
{
    return trim(db, &logs, size, error);
}

bool retention_trim_jobs(Db *db, int64_t before, int64_t most, GError **error)
{
    return trim(db, &jobs, most, error) && upkeep_forget_jobs(db, before, error);
}
