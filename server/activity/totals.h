/* Sums that read a whole table, for pages and scrapers that ask again and again.
 *
 * One over few rows is always current. Any other is reused for long enough to take about 1% of the database's time.
 * Any thread may call any function except totals_free().
 */
#pragma once

#include "server/db/db.h"

typedef struct Totals Totals;
typedef json_t *Sum(Db *db, const char *namespace, GError **error);

/* The caller owns the result. */
Totals *totals_new(void);
void totals_free(Totals *totals);

/* `counter` names the sum, and is the column of its row or rows that counts what was read. The caller owns the result.
 */
json_t *totals_get(Totals *totals, Db *db, Sum *sum, const char *counter, const char *namespace, GError **error);
