/* This installation as a portable archive: a .tar.gz with one top folder, which holds a bundle (common/base/bundle.h).
 * Any thread may call these, except portable_free().
 */
#pragma once

#include "common/base/error.h"

typedef enum {
    PORTABLE_CLIENT,
    PORTABLE_ALL,
    PORTABLE_KINDS
} PortableKind;

/* The kind of CPU that it runs on, as `uname -m` names it. */
const char *portable_machine(void);

/* Keeps each archive once it has been asked for, in a file of `folder` that has no name. */
typedef struct Portable Portable;
Portable *portable_new(const char *folder);
void portable_free(Portable *portable);

/* A descriptor that the caller owns, and must read only with pread() or sendfile(); or -1. */
int portable_open(Portable *portable, PortableKind kind, GError **error);

/* For 'accelfarmd pack': writes all programs to a file in `folder`, and prints its path. */
bool portable_pack(const char *folder, GError **error);
