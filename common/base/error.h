/* The one error domain of all programs, and how it crosses HTTP. Any thread may call these. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#define FARM_ERROR (farm_error_quark())
GQuark farm_error_quark(void);

typedef enum {
    FARM_ERROR_SYSTEM,
    FARM_ERROR_INVALID, /* bad usage, manifest or request */
    FARM_ERROR_UNAUTHENTICATED,
    FARM_ERROR_FORBIDDEN,
    FARM_ERROR_NOT_FOUND,
    FARM_ERROR_METHOD,
    FARM_ERROR_CONFLICT,
    FARM_ERROR_GONE,       /* a lease or a worker's registration has ended */
    FARM_ERROR_INCOMPLETE, /* blobs must be uploaded first */
    FARM_ERROR_TOO_LARGE,
    FARM_ERROR_NO_TOOLCHAIN,
    FARM_ERROR_SOURCE, /* a git server failed, or lacks what was asked for */
    FARM_ERROR_CORRUPT,
    FARM_ERROR_UNREACHABLE,
    FARM_ERROR_DISK_FULL,
    FARM_ERROR_CANCELLED,
    FARM_ERROR_TOO_OFTEN, /* the caller gets it as FARM_ERROR_UNREACHABLE */
} FarmError;

/* Both record a failure and return false. fail_errno() appends the text for errno. */
bool fail(GError **error, FarmError code, const char *format, ...) G_GNUC_PRINTF(3, 4);
bool fail_errno(GError **error, const char *format, ...) G_GNUC_PRINTF(2, 3);

/* Both move `cause` into `error` and return false. fail_as() gives it another code. */
bool fail_with(GError **error, GError **cause);
bool fail_as(GError **error, FarmError code, GError **cause);

/* The same for a function that returns a pointer, or a descriptor. */
#define fail_null(...) (fail(__VA_ARGS__), NULL)
#define fail_errno_null(...) (fail_errno(__VA_ARGS__), NULL)
#define fail_with_null(...) (fail_with(__VA_ARGS__), NULL)
#define fail_as_null(...) (fail_as(__VA_ARGS__), NULL)
#define fail_fd(...) (fail(__VA_ARGS__), -1)
#define fail_errno_fd(...) (fail_errno(__VA_ARGS__), -1)

/* Errors of other domains count as FARM_ERROR_SYSTEM. */
FarmError error_code(const GError *error);
bool error_is(const GError *error, FarmError code);

unsigned error_http_status(FarmError code);

/* The `type` of an RFC 9457 problem document, and the way back. */
const char *error_problem_type(FarmError code);
FarmError error_from_problem(const char *type, unsigned http_status);
