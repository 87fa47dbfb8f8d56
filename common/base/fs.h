/* Files and folders, by descriptor. The caller owns what is returned. Any thread may call these.
 *
 * The *_inside functions take a path for which path_is_inside() holds, and follow no link on the way. They are how a
 * folder is read or written when someone else chose the names or the contents.
 */
#pragma once

#include "common/base/error.h"

#include <fcntl.h>
#include <stdint.h>
#include <sys/stat.h>

/* Closes *fd unless it is negative, and sets it to -1. */
void fd_close(int *fd);
#define auto_fd __attribute__((cleanup(fd_close)))

/* These return -1 on failure. fs_make_folder() creates the folder and its parents where they are missing. */
int fs_open_folder(int at, const char *path, GError **error);
int fs_make_folder(const char *path, mode_t mode, GError **error);
int fs_open_parent_inside(int root, const char *path, bool create, GError **error);
/* For reading. Fails on anything but a regular file. */
int fs_open_file_inside(int root, const char *path, struct stat *status, GError **error);
/* A folder, with O_PATH, where `path` may also hold "..". Sets errno: to ELOOP for a link, and EXDEV outside `root`. */
int fs_find_folder_inside(int root, const char *path);

/* Fails with FARM_ERROR_CONFLICT if another process holds the lock. Closing the result releases it. */
int fs_lock(const char *path, GError **error);

/* The names in a folder, sorted. */
GPtrArray *fs_list(int folder, const char *name, GError **error);
char *fs_read_link(int at, const char *path, GError **error);
GBytes *fs_read_file(int at, const char *path, int64_t limit, GError **error);
GBytes *fs_read_fd(int fd, const char *name, int64_t limit, GError **error);
bool fs_write_all(int fd, const void *data, size_t size, const char *name, GError **error);
/* Copies all of the file `from`, whatever its position. */
bool fs_copy(int from, int to, const char *name, GError **error);

/* Closes a file that was written to be run, and waits until no process has it open for writing. One that another thread
 * has just forked would otherwise make it "busy". */
void fs_close_program(int *fd);

bool fs_set_mode_and_time(int fd, mode_t mode, struct timespec modified, const char *name, GError **error);

/* Replaces `path` in one step with a file that only its owner can read, and flushes it to disk. */
bool fs_write_secret(const char *path, const char *text, GError **error);

/* Removes a file, or a folder of any depth and permissions. It is fine if there is none. */
bool fs_remove(int at, const char *path, GError **error);

/* The space that a folder takes, with a block counted for each entry. Stops counting past `enough`. */
int64_t fs_measure(const char *path, int64_t enough);

/* The absolute path without links, or NULL with errno set. */
char *fs_real_path(const char *path);

/* These follow links as if `root` were "/", and set errno on failure. */
int fs_open_in_root(int root, const char *path, int flags);
char *fs_real_path_in(const char *root, const char *path);

/* One of accelfarm's programs: beside the running one, or in the installation's bin or libexec. */
char *fs_find_program(const char *name, GError **error);

/* One of a file's times, as one number. */
int64_t fs_nanoseconds(struct timespec time);

/* Whether two statuses are of one file, with the same size and both of the same times. */
bool fs_is_unchanged(const struct stat *before, const struct stat *after);
