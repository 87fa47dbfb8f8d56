#include "common/content/history.h"

#include <string.h>

typedef struct {
    const GitProgram *git;
    GString *header;
    GString *objects; /* an id on each line */
} History;

static void history_clear(History *history)
{
    if (history->header)
        g_string_free(history->header, true);
    g_string_free(history->objects, true);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(History, history_clear)

/* Takes the object that starts each line of git's answer. With a `kind`, the line goes into the header too. */
static bool add(History *history, const char *kind, Words arguments, GError **error)
{
    g_autofree char *text = git_program_text(history->git, arguments, error);
    g_auto(GStrv) lines = text ? g_strsplit(text, "\n", -1) : NULL;
    strv_each (line, lines) {
        g_string_append_printf(history->objects, "%.*s\n", (int)strcspn(line, " "), line);
        if (kind)
            g_string_append_printf(history->header, "%s %s\n", kind, line);
    }
    return text;
}

static GBytes *finish(History *history, GError **error)
{
    g_autoptr(GBytes) pack = git_program_run(history->git,
                                             WORDS("pack-objects", "--quiet", "--stdout", "--window=0", "--threads=1",
                                                   "--no-reuse-object", "--compression=1"),
                                             history->objects->str, error);
    if (!pack)
        return NULL;
    g_string_append_c(history->header, '\n');
    g_string_append_len(history->header, g_bytes_get_data(pack, NULL), (gssize)g_bytes_get_size(pack));
    return g_string_free_to_bytes(g_steal_pointer(&history->header));
}

#define REF_FORMAT "--format=%(objectname) %(refname)"

GBytes *history_of_commit(const GitProgram *git, const char *commit, bool dirty, GError **error)
{
    g_auto(History) history = {git, g_string_new(NULL), g_string_new(NULL)};
    g_string_printf(history.header, "head %s\n%s", commit, dirty ? "dirty\n" : "");
    g_autofree char *shallow = git_program_text(git, WORDS("rev-parse", "--is-shallow-repository"), error);
    bool listed =
        shallow && add(&history, NULL, WORDS("rev-list", commit, "--"), error) &&
        add(&history, NULL,
            WORDS("rev-list", "--objects", "--no-object-names", "--filter=blob:none", "--no-walk", commit, "--"),
            error) &&
        add(&history, "ref", WORDS("for-each-ref", REF_FORMAT, "--merged", commit, "refs/tags"), error) &&
        (!g_str_equal(shallow, "true") ||
         add(&history, "shallow", WORDS("rev-list", "--max-parents=0", commit, "--"), error));
    return listed ? finish(&history, error) : NULL;
}
