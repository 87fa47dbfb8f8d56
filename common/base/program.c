#include "common/base/program.h"

#include "common/base/bundle.h"
#include "common/base/path.h"

#include <locale.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SECRET_PREFIX "accelfarm_"
#define SECRET_DIGITS 16

static _Thread_local const char *current_request;

/* A message may quote a token that was typed where a name belongs. */
static void hide_secrets(char *text)
{
    while ((text = strstr(text, SECRET_PREFIX))) {
        text += strlen(SECRET_PREFIX);
        size_t digits = strspn(text, "0123456789abcdef");
        if (digits >= SECRET_DIGITS)
            memset(text, '*', digits);
    }
}

static char *line_for_terminal(json_t *entry)
{
    g_autoptr(GString) line = g_string_new(NULL);
    bool plain = g_str_equal(json_text(entry, "level"), "info");
    g_string_printf(line, "%s %s: %s%s%s", json_text(entry, "time"), json_text(entry, "program"),
                    plain ? "" : json_text(entry, "level"), plain ? "" : ": ", json_text(entry, "message"));
    if (json_text(entry, "request_id"))
        g_string_append_printf(line, " (request %s)", json_text(entry, "request_id"));
    return g_string_free(g_steal_pointer(&line), false);
}

void program_log(const char *level, const char *message, json_t *fields)
{
    g_autoptr(GDateTime) now = g_date_time_new_now_utc();
    g_autofree char *time = g_date_time_format(now, "%Y-%m-%dT%H:%M:%S.%fZ");
    g_autofree char *text = text_printable(message);
    g_autoptr(json_t) entry = json_pack("{ss ss ss ss ss*}", "time", time, "level", level, "program", g_get_prgname(),
                                        "message", text, "request_id", current_request);
    json_object_update_new(entry, fields);
    g_autofree char *line = isatty(STDERR_FILENO) ? line_for_terminal(entry) : json_dumps(entry, JSON_COMPACT);
    hide_secrets(line);
    fprintf(stderr, "%s\n", line);
}

void program_set_request(const char *id)
{
    current_request = id;
}

static void write_log(const char *domain G_GNUC_UNUSED, GLogLevelFlags level, const char *message,
                      void *data G_GNUC_UNUSED)
{
    if (!(level & (G_LOG_LEVEL_DEBUG | G_LOG_LEVEL_INFO)))
        program_log(level & G_LOG_LEVEL_MESSAGE ? "info" : "warning", message, NULL);
}

void program_init(const char *name)
{
    /* Globs and GOption's help must treat text alike everywhere, whatever the user's locale. */
    setlocale(LC_CTYPE, "C.UTF-8");
    g_set_prgname(name);
    /* pgrep and top would otherwise know it by the loader's name. */
    g_autofree char *home = bundle_own_home();
    if (home)
        prctl(PR_SET_NAME, path_name(bundle_own_program()));
    g_log_set_default_handler(write_log, NULL);
    signal(SIGPIPE, SIG_IGN);
    /* Where threads race for GLib's first number, waiting sets errno, and a good number is refused. */
    g_ascii_strtoll("0", NULL, 10);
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
