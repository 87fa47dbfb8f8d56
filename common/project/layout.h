/* Where things are inside a job's sandbox. These paths show in logs, so clients know them too. */
#pragma once

#define LAYOUT_ROOT "/accelfarm"
#define LAYOUT_SRC LAYOUT_ROOT "/src"
#define LAYOUT_BUILD LAYOUT_ROOT "/build"
#define LAYOUT_PREFIX LAYOUT_ROOT "/install"
/* What the worker wrote for the job: its script, toolchain files and wrappers. Read-only. */
#define LAYOUT_PLAN LAYOUT_ROOT "/plan"
/* Where a job's launchers find the worker's relay. */
#define LAYOUT_JOB_SOCKET LAYOUT_PLAN "/units.socket"
/* The accelfarm program, which at this path sends a compile to the job's worker. */
#define LAYOUT_LAUNCHER LAYOUT_ROOT "/accelfarm"
/* In an environment: the worker's programs that a job needs there, and for a test the libraries of its GPU's driver. */
#define LAYOUT_LENT LAYOUT_ROOT "/lent"
#define LAYOUT_DRIVER LAYOUT_ROOT "/driver"

/* What a job's proxy needs its programs to read. wget and CMake take no variable for the first, and look where Debian
 * or Red Hat keeps the authorities. Each row is a link's target, and its path. */
#define LAYOUT_AUTHORITY "fetch/authority.pem"
#define LAYOUT_GIT_CONFIG "fetch/gitconfig"
/* clang-format off */
#define LAYOUT_ETC_LINKS                                                      \
    {LAYOUT_PLAN "/" LAYOUT_AUTHORITY, "/etc/ssl/certs/ca-certificates.crt"}, \
    {LAYOUT_PLAN "/" LAYOUT_AUTHORITY, "/etc/pki/tls/certs/ca-bundle.crt"},   \
    {LAYOUT_PLAN "/" LAYOUT_GIT_CONFIG, "/etc/gitconfig"}
/* clang-format on */

/* A job with this variable builds nothing, and returns its toolchain's description. */
#define LAYOUT_DESCRIBE "ACCELFARM_DESCRIBE"

/* The umask that a job starts with, and that a unit has. */
#define LAYOUT_UMASK 022
