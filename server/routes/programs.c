/* The farm's own programs, as portable archives. */
#include "server/routes/routes.h"

#include "common/base/fs.h"

static bool reply_archive(Request *request, PortableKind kind, GError **error)
{
    if (!g_str_equal(request->subject, portable_machine()))
        return fail(error, FARM_ERROR_NOT_FOUND,
                    "this farm has programs for %s, and not for %.40s; run './dev dist' on such a machine",
                    portable_machine(), request->subject);
    struct stat status;
    auto_fd int fd = portable_open(request->services->portable, kind, error);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fd >= 0 && fail_errno(error, "cannot read the portable archive");
    return reply_with(request, MHD_HTTP_OK, "application/gzip",
                      MHD_create_response_from_fd64((uint64_t)status.st_size, g_steal_fd(&fd)));
}

bool handle_client_get(Request *request, GError **error)
{
    return reply_archive(request, PORTABLE_CLIENT, error);
}

bool handle_programs_get(Request *request, GError **error)
{
    return reply_archive(request, PORTABLE_ALL, error);
}
