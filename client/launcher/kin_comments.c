#include "client/launcher/kin_comments.h"

#include "client/launcher/old_inputs.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/compilers/source_text.h"

#include <string.h>

/* Such a driver gives a file of another language straight to the host's compiler. */
static bool ran_its_passes(const Traits *traits, const GArray *observation)
{
    array_each (const Seen, seen, observation)
        if (seen->kind == SEEN_READ_PROGRAM && text_is_among(seen->name, traits->passes))
            return true;
    return false;
}

static bool may_embed_files(const Launch *launch, const GArray *observation)
{
    strv_each (word, launch->invocation->argv)
        if (source_text_may_embed(word, strlen(word)))
            return true;
    array_each (const Seen, seen, observation) {
        g_autofree char *path = seen_is_input(seen) && !seen_is_program(seen->kind) ? seen_path(seen) : NULL;
        g_autoptr(GBytes) text = path ? fs_read_file(AT_FDCWD, path, GIB, NULL) : NULL;
        if (path && (!text || source_text_may_embed(g_bytes_get_data(text, NULL), g_bytes_get_size(text))))
            return true;
    }
    return false;
}

/* The file's new digest, or an empty one. */
static Digest compare(const Launch *launch, const Seen *seen)
{
    g_autofree char *path = seen_path(seen);
    g_autoptr(GBytes) then = old_inputs_read(launch, seen);
    g_autoptr(GBytes) now = then ? fs_read_file(AT_FDCWD, path, GIB, NULL) : NULL;
    return now && source_text_is_same_code(then, now) ? digest_of(g_bytes_get_data(now, NULL), g_bytes_get_size(now))
                                                      : (Digest){""};
}

bool kin_comments_pass_over(const Launch *launch, Relative *relative, const GArray *differences, GStringChunk *strings)
{
    const Traits *traits = launch->invocation->line->traits;
    /* Messages quote lines with their comments. */
    if (!traits->drops_comments || *relative->record->result->streams[1].hex || !ran_its_passes(traits, relative->seen))
        return false;
    g_autoptr(GHashTable) values = g_hash_table_new(NULL, NULL);
    array_each (const Seen, seen, differences) {
        Digest now = compare(launch, seen);
        if (!*now.hex)
            return false;
        g_hash_table_insert(values, (char *)seen->name, g_string_chunk_insert(strings, now.hex));
    }
    if (may_embed_files(launch, relative->seen))
        return false;
    array_each (Seen, seen, relative->seen)
        if (g_hash_table_contains(values, seen->name))
            seen->value = g_hash_table_lookup(values, seen->name);
    return true;
}
