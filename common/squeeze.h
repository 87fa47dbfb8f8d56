/* zstd for bodies on the wire. A Squeezer or an Expander belongs to one thread at a time. The caller owns each. */
#pragma once

#include "common/batch.h"

typedef struct Squeezer Squeezer;

Squeezer *squeezer_new(void);
/* Appends to `out` all that `data` comes to, which is never nothing. `last` ends the stream, and another may follow. */
void squeezer_add(Squeezer *squeezer, const void *data, size_t size, bool last, GString *out);
/* Ends the frame. With `plain`, the following ones take next to no time and save next to nothing. */
void squeezer_set_plain(Squeezer *squeezer, bool plain, GString *out);
void squeezer_free(Squeezer *squeezer);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Squeezer, squeezer_free)

typedef struct Expander Expander;

/* Feeds `reader`, which it borrows, and fails once that would be more than `limit` bytes. */
Expander *expander_new(BatchReader *reader, int64_t limit);
bool expander_feed(Expander *expander, const void *data, size_t size, GError **error);
void expander_free(Expander *expander);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Expander, expander_free)
