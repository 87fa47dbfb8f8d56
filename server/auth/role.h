/* What a key or a token may do. */
#pragma once

#include "common/base/error.h"

typedef enum {
    ROLE_GUEST = 1 << 0,
    ROLE_READ = 1 << 1,
    ROLE_CACHE = 1 << 2,
    ROLE_BUILD = 1 << 3,
    ROLE_ADMIN = 1 << 4,
    ROLE_WORKER = 1 << 5,
    ROLE_UNSIGNED = 1 << 6,
    OR_TOKEN = 1 << 7,   /* in a route's set: a token will do in place of a signature */
    OR_SESSION = 1 << 8, /* and so will a browser's cookie; only for reading, and for logging out */
    OR_TICKET = 1 << 9,  /* and so will a ticket */

    /* Sets of roles, for routes. A worker's key lies on many machines, so it gets only what a worker needs. */
    ROLES_BUILDING = ROLE_BUILD | ROLE_ADMIN,
    ROLES_WRITING = ROLE_CACHE | ROLES_BUILDING,
    ROLES_READING = ROLE_READ | ROLES_WRITING,
    ROLES_CACHE_READING = ROLE_GUEST | ROLES_READING | OR_TOKEN,
    ROLES_CACHE_WRITING = ROLES_WRITING | OR_TOKEN,
    ROLES_VIEWING = ROLES_READING | OR_TOKEN | OR_SESSION,
    ROLES_OF_TOKENS = ROLE_GUEST | ROLE_READ | ROLE_CACHE,
    ROLES_SIGNED = ROLE_GUEST | ROLES_READING | ROLE_WORKER,
    ROLES_INSTALLING = ROLES_SIGNED | OR_TOKEN | OR_TICKET,
} Role;

bool role_parse(const char *name, Role *role, GError **error);

/* The name of the least role in a set. */
const char *role_name(Role roles);
