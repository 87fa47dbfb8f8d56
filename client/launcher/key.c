#include "client/launcher/key.h"

#include "common/base/path.h"

#include <string.h>

void key_make(Launch *launch, const char *program)
{
    const Invocation *invocation = launch->invocation;
    json_decref(launch->command);
    g_free(launch->command_text);
    launch->command = invocation_command(invocation, program);
    g_autoptr(Hasher) named = hasher_new();
    g_autoptr(Hasher) lineage = hasher_new();
    g_autoptr(Hasher) place = hasher_new();
    hasher_add_text(lineage, invocation->tool);
    hasher_add_text(place, json_text(launch->command, "directory"));
    for (unsigned i = 0; i < launch->names->len; i++) {
        const Name *name = launch->names->pdata[i];
        struct stat status;
        Digest digest;
        if (name->role == NAME_OUTPUT) {
            hasher_add_text(place, path_name(name->physical));
        } else if (name->role == NAME_OPERAND && S_ISREG(name->type) && names_is_input(name->spelled) &&
                   stat(name->physical, &status) == 0 &&
                   digest_memo_get(launch->memo, AT_FDCWD, name->physical, &status, &digest, NULL)) {
            hasher_add_text(named, digest.hex);
            hasher_add_text(lineage, path_name(name->spelled));
        }
    }
    json_object_set_new(launch->command, "named", json_string(hasher_finish(named).hex));
    launch->command_text = json_canonical(launch->command);
    launch->key = digest_of(launch->command_text, strlen(launch->command_text));
    launch->lineage = hasher_finish(lineage);
    launch->place = hasher_finish(place);
}
