/* Functions of libc that go wrong in a static program, in place of libc's own. */
#include <langinfo.h>
#include <locale.h>
#include <pwd.h>
#include <stdio.h>
#include <string.h>

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */
/* A static glibc answers for the thread's locale, whichever one it is given. */
char *nl_langinfo_l(nl_item item, locale_t locale)
{
    locale_t usual = uselocale(locale);
    char *answer = nl_langinfo(item);
    uselocale(usual);
    return answer;
}

/* GLib asks for the user where HOME is unset. libc would load the system's modules, which fit only the system's libc.
 */
static int find_user(const char *name, uid_t id, struct passwd *user, char *room, size_t size, struct passwd **found)
{
    FILE *file = fopen("/etc/passwd", "re");
    *found = NULL;
    while (file && fgetpwent_r(file, user, room, size, found) == 0)
        if (name ? strcmp(user->pw_name, name) == 0 : user->pw_uid == id)
            break;
    if (file)
        fclose(file);
    return 0;
}

int getpwnam_r(const char *name, struct passwd *user, char *room, size_t size, struct passwd **found)
{
    return find_user(name, 0, user, room, size, found);
}

int getpwuid_r(uid_t id, struct passwd *user, char *room, size_t size, struct passwd **found)
{
    return find_user(NULL, id, user, room, size, found);
}

/* GLib calls this only where the other two have found nothing. */
struct passwd *getpwuid(uid_t id __attribute__((unused)))
{
    return NULL;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
