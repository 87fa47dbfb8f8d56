#include "common/base/error.h"

#include <errno.h>

GQuark farm_error_quark(void)
{
    return g_quark_from_static_string("accelfarm");
}

#define PROBLEM(name) "urn:accelfarm:" name

static const struct {
    unsigned status;
    const char *type;
} problems[] = {
    [FARM_ERROR_SYSTEM] = {500, PROBLEM("internal")},
    [FARM_ERROR_INVALID] = {400, PROBLEM("invalid")},
    [FARM_ERROR_UNAUTHENTICATED] = {401, PROBLEM("unauthenticated")},
    [FARM_ERROR_FORBIDDEN] = {403, PROBLEM("forbidden")},
    [FARM_ERROR_NOT_FOUND] = {404, PROBLEM("not-found")},
    [FARM_ERROR_METHOD] = {405, PROBLEM("method")},
    [FARM_ERROR_CONFLICT] = {409, PROBLEM("conflict")},
    [FARM_ERROR_GONE] = {410, PROBLEM("gone")},
    [FARM_ERROR_INCOMPLETE] = {409, PROBLEM("incomplete")},
    [FARM_ERROR_TOO_LARGE] = {413, PROBLEM("too-large")},
    [FARM_ERROR_NO_TOOLCHAIN] = {422, PROBLEM("no-toolchain")},
    [FARM_ERROR_SOURCE] = {424, PROBLEM("source")},
    [FARM_ERROR_CORRUPT] = {400, PROBLEM("corrupt")},
    [FARM_ERROR_UNREACHABLE] = {503, PROBLEM("unavailable")},
    [FARM_ERROR_DISK_FULL] = {507, PROBLEM("disk-full")},
    [FARM_ERROR_CANCELLED] = {503, PROBLEM("unavailable")},
    [FARM_ERROR_TOO_OFTEN] = {429, PROBLEM("unavailable")},
};

bool fail(GError **error, FarmError code, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_propagate_error(error, g_error_new_valist(FARM_ERROR, (int)code, format, args));
    va_end(args);
    return false;
}

bool fail_errno(GError **error, const char *format, ...)
{
    int cause = errno;
    va_list args;
    va_start(args, format);
    g_autofree char *what = g_strdup_vprintf(format, args);
    va_end(args);
    FarmError code = cause == ENOSPC || cause == EDQUOT ? FARM_ERROR_DISK_FULL
                     : cause == ENOENT                  ? FARM_ERROR_NOT_FOUND
                                                        : FARM_ERROR_SYSTEM;
    return fail(error, code, "%s: %s", what, g_strerror(cause));
}

bool fail_with(GError **error, GError **cause)
{
    g_propagate_error(error, g_steal_pointer(cause));
    return false;
}

bool fail_as(GError **error, FarmError code, GError **cause)
{
    (*cause)->domain = FARM_ERROR;
    (*cause)->code = (int)code;
    return fail_with(error, cause);
}

FarmError error_code(const GError *error)
{
    return error->domain == FARM_ERROR ? (FarmError)error->code : FARM_ERROR_SYSTEM;
}

bool error_is(const GError *error, FarmError code)
{
    return error && error_code(error) == code;
}

unsigned error_http_status(FarmError code)
{
    return problems[code].status;
}

const char *error_problem_type(FarmError code)
{
    return problems[code].type;
}

FarmError error_from_problem(const char *type, unsigned http_status)
{
    for (size_t code = 0; code < G_N_ELEMENTS(problems); code++)
        if (g_strcmp0(type, problems[code].type) == 0)
            return (FarmError)code;
    /* These come from a proxy while the daemon behind it restarts. */
    return http_status >= 502 && http_status <= 504 ? FARM_ERROR_UNREACHABLE : FARM_ERROR_SYSTEM;
}
