/* accelfarm itself starts once per compiled file, so it loads few libraries and leaves its commands to the helper. */
#include "common/fs.h"

#include <stdio.h>
#include <unistd.h>

int main(int argc G_GNUC_UNUSED, char **argv)
{
    g_autoptr(GError) error = NULL;
    g_autofree char *helper = fs_find_program("accelfarm-helper", &error);
    if (helper && execv(helper, argv) < 0)
        fail_errno(&error, "cannot run '%s'", helper);
    fprintf(stderr, "accelfarm: %s\n", error->message);
    return 3;
}
