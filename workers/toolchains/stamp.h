/* Stamps folders by the names, sizes and times of what they hold, and notices when that changes.
 *
 * One thread adds the roots. After that, any thread may call any function except stamps_free().
 */
#pragma once

#include "common/digest.h"
#include "common/text.h"

typedef struct Stamps Stamps;

/* Borrows `hidden`: paths that are left out, because no sandbox shows them. */
Stamps *stamps_new(Words hidden);
void stamps_free(Stamps *stamps);

/* Walks `root` the first time that it is asked for, and watches it from then on. */
Digest stamps_add(Stamps *stamps, const char *root);

/* Becomes readable, and stays so, once the kernel has seen a change. */
int stamps_fd(const Stamps *stamps);

/* Also walks the roots that the kernel cannot watch: those on network file systems, or past its limit on watches. */
bool stamps_changed(const Stamps *stamps);
