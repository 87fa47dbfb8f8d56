#include "common/program.h"

#include "common/text.h"

#include <locale.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>

static void write_log(const char *domain G_GNUC_UNUSED, GLogLevelFlags level, const char *message,
                      void *data G_GNUC_UNUSED)
{
    if (level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO))
        return;
    g_autofree char *time = text_time(g_get_real_time());
    g_autofree char *line = text_printable(message);
    fprintf(stderr, "%s %s: %s%s\n", time, g_get_prgname(), level & G_LOG_LEVEL_MESSAGE ? "" : "warning: ", line);
}

void program_init(const char *name)
{
    /* Globs and GOption's help must treat text alike everywhere, whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    g_set_prgname(name);
    g_log_set_default_handler(write_log, NULL);
    signal(SIGPIPE, SIG_IGN);
    if (sodium_init() < 0)
        g_error("cannot start libsodium");
}

static gboolean print_version(void)
{
    printf("%s %s\n", g_get_prgname(), ACCELFARM_VERSION);
    exit(0);
}

bool program_parse_options(char ***arguments, const char *usage, const char *summary, const GOptionEntry *entries,
                           GError **error)
{
    const GOptionEntry version[] = {
        {"version", 0, G_OPTION_FLAG_NO_ARG, G_OPTION_ARG_CALLBACK, print_version, "Print the version", NULL}, {0}};
    g_autoptr(GOptionContext) context = g_option_context_new(usage);
    g_autoptr(GError) cause = NULL;
    g_option_context_set_summary(context, summary);
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_add_main_entries(context, version, NULL);
    return g_option_context_parse_strv(context, arguments, &cause) ||
           fail(error, FARM_ERROR_INVALID, "%s; see '%s --help'", cause->message, g_get_prgname());
}

bool program_parse_number(const char *option, const char *text, int least, int most, int *value, GError **error)
{
    gint64 number;
    if (!text)
        return true;
    if (!g_ascii_string_to_signed(text, 10, least, most, &number, NULL))
        return fail(error, FARM_ERROR_INVALID, "%s takes a whole number from %d to %d, not '%s'", option, least, most,
                    text);
    *value = (int)number;
    return true;
}

int program_fail(const GError *error)
{
    fprintf(stderr, "%s: %s\n", g_get_prgname(), error->message);
    return error_is(error, FARM_ERROR_INVALID) ? 2 : 1;
}
