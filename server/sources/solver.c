#include "server/sources/solver.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "server/sources/declaration.h"
#include "server/sources/notes.h"
#include "server/sources/tool.h"
#include "server/sources/url.h"

#include <string.h>

#define REMEMBERED (10 * G_TIME_SPAN_MINUTE)
/* What is built against this glibc runs on most systems that are in use. */
#define USUAL_GLIBC "2.28"
/* These rule out no package. */
#define ANY_GLIBC "2.99"
#define ANY_CUDA "99"
#define SETTINGS "settings.yml"

typedef struct {
    const Visit *visit;
    const Declaration *declared;
    const char *folder, *machine;
    char *platform, *sysroot;
    json_t *addresses; /* by channel */
    json_t *kept;      /* specs that hold for a package if it is chosen */
} Solve;

static void solve_clear(Solve *solve)
{
    g_free(solve->platform);
    g_free(solve->sysroot);
    json_decref(solve->addresses);
    json_decref(solve->kept);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Solve, solve_clear)

static char *describe_failure(const json_t *reply, const char *complaint)
{
    json_each (entry, json_object_get(reply, "log_history")) {
        if (!text_is_among(json_text_or(entry, "level", ""), WORDS("error", "critical")))
            continue;
        /* Its tree of reasons also reads as one sentence. */
        g_autoptr(GRegex) drawing = g_regex_new("[\\s│├└─]+(If you run into this error.*)?", G_REGEX_DOTALL, 0, NULL);
        g_autofree char *line =
            g_regex_replace_literal(drawing, json_text_or(entry, "message", ""), -1, 0, " ", 0, NULL);
        return g_utf8_substring(g_strchomp(line), 0, MIN(g_utf8_strlen(line, -1), 3000));
    }
    return g_strdup(complaint);
}

static json_t *ask(const Visit *visit, const char *folder, Words command, Words variables, GError **error)
{
    g_autoptr(GPtrArray) arguments = text_list_of(WORDS("micromamba"));
    text_list_extend(arguments, command);
    text_list_extend(arguments, WORDS("--no-env", "--json", "--root-prefix", folder));
    g_autofree char *complaint = NULL;
    g_autoptr(GBytes) output =
        tool_run(visit, &(Tool){text_list_words(arguments), folder, variables}, &complaint, error);
    if (!output || !complaint)
        return output ? json_parse_bytes(output, "micromamba's answer", error) : NULL;
    g_autoptr(json_t) reply = json_parse_bytes(output, "micromamba's answer", NULL);
    g_autofree char *cause = describe_failure(reply, complaint);
    return fail_null(error, json_object_get(reply, "solver_problems") ? FARM_ERROR_INVALID : FARM_ERROR_SOURCE, "%s",
                     cause);
}

char *solver_locate(const Visit *visit, const char *channel, GError **error)
{
    const char *mirror;
    if (!visit_channel(visit, channel, &mirror, error))
        return NULL;
    if (mirror)
        return g_strdup(mirror);
    g_autofree char *folder = notes_open(visit, "conda", error);
    g_autoptr(json_t) settings = folder ? notes_recall(folder, "alias") : NULL;
    if (folder && !settings &&
        (settings = ask(visit, folder, WORDS("config", "list", "--no-rc", "-a", "channel_alias"), NULL, error)))
        notes_keep(folder, "alias", settings);
    if (settings && !json_text(settings, "channel_alias"))
        return fail_null(error, FARM_ERROR_SOURCE, "micromamba does not say where channels are; upgrade it");
    return settings ? path_join(json_text(settings, "channel_alias"), channel) : NULL;
}

/* The "2.17" of a spec such as sysroot_linux-64=2.17; NULL where it names none, or only a least one. */
static char *version_of(const Solve *solve, const char *name)
{
    const char *spec = spec_find((Words)solve->declared->conda, name);
    g_autoptr(GRegex) regex = g_regex_new("^ *(?:<=|==?)? *(\\d+(?:\\.\\d+)?)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    return spec && g_regex_match(regex, spec + strlen(name), 0, &match) ? g_match_info_fetch(match, 1) : NULL;
}

static GPtrArray *list_arguments(const Solve *solve, const char *glibc)
{
    const Declaration *declared = solve->declared;
    g_autofree char *prefix = path_join(solve->folder, "unmade");
    GPtrArray *arguments = text_list_of(WORDS("create", "--dry-run", "--yes", "--prefix", prefix, "--platform",
                                              solve->platform, "--override-channels", "--rc-file", SETTINGS));
    if (g_getenv("GIT_SSL_CAINFO"))
        text_list_extend(arguments, WORDS("--ssl-verify", g_getenv("GIT_SSL_CAINFO")));
    strv_each (channel, declared->channels)
        text_list_add_printf(arguments, "--channel=%s", json_text(solve->addresses, channel));
    strv_each (spec, declared->conda) {
        g_autofree char *channel = g_strndup(spec, strcspn(spec, ":"));
        if (strchr(spec, ':'))
            text_list_add_printf(arguments, "%s%s", json_text(solve->addresses, channel), strchr(spec, ':'));
        else if (!g_str_has_prefix(spec, "__"))
            text_list_add_once(arguments, spec);
    }
    text_list_extend(arguments, (Words)declared->tools);
    if (!declared->image && !spec_find((Words)declared->conda, solve->sysroot))
        text_list_add_printf(arguments, "%s>=%s", solve->sysroot, g_str_equal(glibc, ANY_GLIBC) ? USUAL_GLIBC : glibc);
    return arguments;
}

/* Nothing of the daemon's own machine may decide what is chosen. */
static json_t *solve_for(const Solve *solve, const char *glibc, GError **error)
{
    g_autofree char *cuda = version_of(solve, "__cuda");
    g_autoptr(GPtrArray) variables = text_list_of(WORDS("CONDA_OVERRIDE_LINUX=5.6"));
    text_list_add_printf(variables, "CONDA_OVERRIDE_GLIBC=%s", glibc);
    text_list_add_printf(variables, "CONDA_OVERRIDE_CUDA=%s", cuda ? cuda : solve->declared->cuda ? ANY_CUDA : "");
    text_list_add_printf(variables, "CONDA_OVERRIDE_ARCHSPEC=%s", solve->machine);
    g_autoptr(GPtrArray) arguments = list_arguments(solve, glibc);
    return ask(solve->visit, solve->folder, text_list_words(arguments), text_list_words(variables), error);
}

/* Without an image, the sysroot's glibc is also the one that the packages run on. */
static json_t *solve_for_oldest_glibc(const Solve *solve, GError **error)
{
    g_autofree char *named = version_of(solve, "__glibc");
    if (!named && !solve->declared->image)
        named = version_of(solve, solve->sysroot);
    g_autoptr(GError) cause = NULL;
    json_t *reply = solve_for(solve, named ? named : USUAL_GLIBC, &cause);
    if (!reply && !named && strstr(cause->message, "__glibc"))
        return solve_for(solve, ANY_GLIBC, error);
    return reply ? reply : fail_with_null(error, &cause);
}

static json_t *read_package(const Solve *solve, const json_t *record, GError **error)
{
    const char *file = json_text_or(record, "fn", "");
    g_autofree char *place = g_path_get_dirname(json_text_or(record, "url", ""));
    g_autofree char *address = g_path_get_dirname(place), *normal = url_normalise(address, NULL);
    json_each_member (name, solve->addresses) {
        if (g_strcmp0(normal, json_text(solve->addresses, name)) != 0)
            continue;
        g_autofree char *channel = path_join(name, path_name(place));
        Package package = {channel, (char *)file};
        if (!digest_parse(json_text(record, "sha256"), &package.sha256))
            return fail_null(error, FARM_ERROR_SOURCE, "the channel %s gives no SHA-256 for %s", name, file);
        return package_check(&package, error) ? shape_encode(&package_shape, &package) : NULL;
    }
    return fail_null(error, FARM_ERROR_FORBIDDEN, "%s would come from outside the environment's channels", file);
}

/* JSON is also YAML. The server is asked whether its index has changed, since a package may be minutes old. */
static json_t *solve_keeping(const Solve *solve, const json_t *kept, GError **error)
{
    g_autoptr(json_t) settings = json_pack("{sO* si}", "pinned_packages", kept, "local_repodata_ttl", 0);
    g_autofree char *path = path_join(solve->folder, SETTINGS), *text = json_canonical(settings);
    return g_file_set_contents_full(path, text, -1, G_FILE_SET_CONTENTS_NONE, 0600, error)
               ? solve_for_oldest_glibc(solve, error)
               : NULL;
}

static json_t *list_kept(const GPtrArray *earlier, const Declaration *declared)
{
    json_t *specs = json_array();
    list_each (const Package, package, earlier) {
        g_autofree char *name = package_name(package), *release = package_release(package);
        const char *spec = spec_find((Words)declared->conda, name);
        /* The manifest may have just asked for another release of it. */
        if (!spec || !spec[strlen(name)])
            json_array_append_new(specs, json_sprintf("%s=%s", name, g_strdelimit(release, "-", '=')));
    }
    return specs;
}

static json_t *make_note(const Solve *solve, GError **error)
{
    g_autoptr(json_t) reply = json_array_size(solve->kept) ? solve_keeping(solve, solve->kept, NULL) : NULL;
    reply = reply ? reply : solve_keeping(solve, NULL, error);
    g_autoptr(json_t) packages = json_array();
    json_each (record, json_object_get(json_object_get(reply, "actions"), "LINK"))
        if (json_array_append_new(packages, read_package(solve, record, error)) < 0)
            return NULL;
    if (json_array_size(packages) > MAX_PACKAGES)
        return fail_null(error, FARM_ERROR_INVALID, "an environment may have %d packages", MAX_PACKAGES);
    return reply ? json_pack("{sO sI}", "packages", packages, "at", (json_int_t)g_get_real_time()) : NULL;
}

static json_t *recall(const Solve *solve, const char *topic, int64_t since)
{
    g_autoptr(json_t) note = notes_recall(solve->folder, topic);
    return json_int(note, "at") >= since ? g_steal_pointer(&note) : NULL;
}

GPtrArray *solver_solve(const Visit *visit, const Declaration *declared, const char *machine, const GPtrArray *earlier,
                        bool fresh, GError **error)
{
    g_autofree char *folder = notes_open(visit, "conda", error);
    g_auto(Solve) solve = {visit, declared, folder, machine, .addresses = json_object(), list_kept(earlier, declared)};
    solve.platform = g_strconcat("linux-", g_str_equal(machine, "x86_64") ? "64" : machine, NULL);
    solve.sysroot = g_strconcat("sysroot_", solve.platform, NULL);
    strv_each (channel, declared->channels) {
        g_autofree char *address = folder ? solver_locate(visit, channel, error) : NULL;
        if (!address)
            return NULL;
        json_object_set_new(solve.addresses, channel, json_string(address));
    }
    g_autoptr(json_t) question =
        json_pack("[osOO]", shape_encode(&declaration_shape, declared), machine, solve.addresses, solve.kept);
    g_autofree char *topic = json_canonical(question);
    int64_t since = visit->began_at - (fresh ? 0 : REMEMBERED);
    g_autoptr(json_t) note = recall(&solve, topic, since);
    if (!note) {
        /* One at a time, since a solver holds a channel's whole index in memory. */
        visit_announce(visit, "the conda channels' index, to solve the environment", folder);
        auto_fd int turn = notes_take_turn(visit, folder, error);
        note = turn < 0 ? NULL : recall(&solve, topic, since);
        if (turn >= 0 && !note && (note = make_note(&solve, error)))
            notes_keep(folder, topic, note);
    }
    return note ? shape_decode_list(&package_shape, json_object_get(note, "packages"), error) : NULL;
}
