#include "server/auth/role.h"

#include "common/base/text.h"

static const char *const names[] = {"guest", "read", "cache", "build", "admin", "worker", NULL};

bool role_parse(const char *name, Role *role, GError **error)
{
    for (unsigned bit = 0; names[bit]; bit++) {
        if (g_str_equal(names[bit], name)) {
            *role = (Role)(1U << bit);
            return true;
        }
    }
    g_autofree char *hint = text_suggest(name, names);
    return fail(error, FARM_ERROR_INVALID, "unknown role '%s'; %s", name, hint);
}

const char *role_name(Role roles)
{
    int bit = g_bit_nth_lsf(roles & ROLES_SIGNED, -1);
    return bit < 0 ? "none" : names[bit];
}
