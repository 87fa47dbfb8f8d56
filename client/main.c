/* accelfarm itself starts once per compiled file, so it loads few libraries and leaves its commands to the helper. */
#include "client/launcher/launcher.h"
#include "client/launcher/programs.h"
#include "client/launcher/wrapped.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/layout.h"
#include "common/project/wrapper.h"

#include <stdio.h>
#include <unistd.h>

/* The first words of the helper's commands. Some are also the names of programs, so PATH cannot tell them apart. */
static const char *const commands[] = {"build",  "cache", "cancel", "doctor", "env",    "fetch",   "help",
                                       "init",   "jobs",  "key",    "lock",   "login",  "logs",    "proxy",
                                       "purge",  "run",   "shims",  "stats",  "status", "targets", "token",
                                       "verify", "web",   "why",    NULL};

/* A slip in a command's name should get a hint, and not a search for such a compiler. */
static bool is_for_the_helper(const char *word)
{
    if (!word || *word == '-' || g_strv_contains(commands, word))
        return true;
    const char *nearest = text_nearest(word, commands);
    if (strlen(word) < 4 || word[strspn(word, G_CSET_a_2_z)] || !nearest || strlen(word) > strlen(nearest) + 1)
        return false;
    g_autofree char *program = programs_find(word);
    return !program && !traits_knows(word);
}

int main(int argc, char **argv)
{
    if (sodium_init() < 0)
        return 125;
    /* jansson would open /dev/urandom for it. */
    json_object_seed(randombytes_random() | 1);
    if (argc > 2 && g_str_equal(argv[1], WRAPPER_ARGUMENT))
        return wrapped_run((Words)argv + 2);
    bool is_shim = !g_str_has_prefix(path_name(argv[0]), "accelfarm");
    if (is_shim || !is_for_the_helper(argv[1])) {
        bool in_job = g_str_equal(argv[0], LAYOUT_LAUNCHER);
        return launcher_run((Words)argv + !is_shim, in_job ? &mode_in_job : NULL, NULL);
    }
    g_autoptr(GError) error = NULL;
    g_autofree char *helper = fs_find_program("accelfarm-helper", &error);
    if (helper && execv(helper, argv) < 0)
        fail_errno(&error, "cannot run '%s'", helper);
    fprintf(stderr, "accelfarm: %s\n", error->message);
    return 3;
}
