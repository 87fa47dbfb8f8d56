/* How a reader gets at the members of a thin archive, which only names them. */
#pragma once

#include <glib.h>

typedef struct {
    GMappedFile *(*map)(const char *name, void *context); /* gives a new reference, or NULL */
    void *context;
} MemberFiles;
