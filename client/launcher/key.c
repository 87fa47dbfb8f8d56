#include "client/launcher/key.h"

#include "common/project/lineage.h"

#include <string.h>

void key_make(Launch *launch, const char *program)
{
    const Invocation *invocation = launch->invocation;
    shape_unref(launch->command);
    g_free(launch->command_text);
    launch->command = invocation_command(invocation, program);
    g_autoptr(Hasher) named = hasher_new();
    g_autoptr(GPtrArray) sources = text_list_new(), outputs = text_list_new();
    list_each (const Name, name, launch->names) {
        struct stat status;
        Digest digest;
        if (name->is_output) {
            text_list_extend(outputs, WORDS(name->physical));
        } else if (name->is_operand && S_ISREG(name->type) && file_is_input(name->spelled) &&
                   stat(name->physical, &status) == 0 &&
                   digest_memo_get(launch->memo, AT_FDCWD, name->physical, &status, &digest, NULL)) {
            hasher_add_text(named, digest.hex);
            text_list_extend(sources, WORDS(name->spelled));
        }
    }
    launch->command->named = hasher_finish(named);
    g_autoptr(json_t) command = shape_encode(&unit_command_shape, launch->command);
    launch->command_text = json_canonical(command);
    launch->key = digest_of(launch->command_text, strlen(launch->command_text));
    launch->lineage = lineage_of(invocation->tool, text_list_words(sources));
    launch->place = lineage_place(launch->command->directory, text_list_words(outputs));
}

void key_keep(const Launch *launch, const Record *record, bool has_run)
{
    local_cache_keep(launch->cache, &launch->key, &record->digest);
    if (launch->kin)
        local_cache_keep(launch->cache, &launch->kin->key, &record->digest);
    if (has_run)
        local_cache_keep(launch->cache, &launch->lineage, &record->digest);
}

Record *key_load_last(const Launch *launch)
{
    Digest digest;
    return local_cache_recall(launch->cache, &launch->lineage, &digest)
               ? record_load(local_cache_store(launch->cache), &digest, NULL)
               : NULL;
}
