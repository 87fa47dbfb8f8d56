/* Turns a tar or zip archive into a tree, and grants it to the namespace. No name in it touches a file system. */
#pragma once

#include "server/sources/access.h"

/* Where all of the archive lies in one folder, the tree is that folder. Whatever is named ".git" is left out. */
bool unpack_archive(const Visit *visit, int fd, Digest *tree, GError **error);
