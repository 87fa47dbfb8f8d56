/* Divides limited room fairly among parties.
 *
 * A party is a scope of a namespace, named "NAMESPACE/SCOPE". Namespaces have equal shares. Within one, the builds and
 * `main` have two parts each, and all other scopes together have one, in which they have equal shares. What a party
 * leaves unused goes to the others in the same way.
 */
#pragma once

#include "common/base/json.h"

/* Stands for a scope, as the holder of a namespace's build results. */
#define BUILDS_SCOPE ""

/* In the order in which they give way. */
typedef enum {
    RANK_OTHER,
    RANK_MAIN,
    RANK_BUILDS,
    RANK_COUNT
} Rank;

/* `namespace` may be one from storage_cache_of(). The caller owns the result. */
char *shares_party(const char *namespace, const char *scope);
Rank shares_rank(const char *party);

typedef struct {
    const json_t *row;
    const char *party;
    int64_t size;
    int64_t keep; /* at most `size` */
    bool crowded; /* its namespace must give something up */
} Share;

/* A Share for each of `rows`, which have "party" and "size": by rank, and then those first that are furthest over. The
 * caller owns the array, which borrows from the rows. */
GArray *shares_divide(const json_t *rows, int64_t room);

/* The same as an object of how far each party is over its share, without those that are not. The caller owns it. */
json_t *shares_excess(const json_t *rows, int64_t room);

/* Such rows, from an object of sizes by party. The caller owns them. */
json_t *shares_rows(const json_t *sizes);

/* Adds to one of such sizes, and drops it unless it stays above 0. */
void shares_add(json_t *sizes, const char *name, int64_t amount);
