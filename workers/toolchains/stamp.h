/* Stamps folders by all that they hold, and notices when that changes.
 *
 * One thread adds the roots. After that, any thread may call stamps_fd() and stamps_changed(), and one thread the rest.
 */
#pragma once

#include "workers/sandbox/view.h"
#include "workers/toolchains/contents.h"

typedef struct {
    Digest listing;  /* names, modes, sizes, mtimes and the targets of links */
    Digest contents; /* with `listing`, equal wherever the files are */
    Digest history;  /* inodes and ctimes: this machine's alone, and another after a change that was undone */
} Stamp;

typedef struct Stamps Stamps;

/* Borrows `view`, which screens each file. What it hides is left out. */
Stamps *stamps_new(View *view);
void stamps_free(Stamps *stamps);

/* Walks `root` the first time that it is asked for, and watches it from then on. */
Stamp stamps_add(Stamps *stamps, const char *root, const ReadOptions *options);

/* Whether urgency has left a root unread. */
bool stamps_are_partial(const Stamps *stamps);

/* Becomes readable, and stays so, once the kernel has seen a change. */
int stamps_fd(const Stamps *stamps);

/* Also walks the roots that the kernel cannot watch: those on network file systems, or past its limit on watches. */
bool stamps_changed(Stamps *stamps);

/* Walks the other roots whose turn it is, for changes that the kernel does not report: a write through a mapping that
 * is still open, or through a hard link to a file that has no watch of its own. True if there was one. */
bool stamps_recheck(Stamps *stamps);
