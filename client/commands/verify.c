#include "client/commands/commands.h"

#include "client/build/install.h"
#include "common/attest/dsse.h"
#include "common/attest/provenance.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"

#include <string.h>

static bool choose_key(Cli *cli, const char *given, PublicKey *key, GError **error)
{
    if (given)
        return key_parse_public(given, key) ||
               fail(error, FARM_ERROR_INVALID, "--key takes the 64 hex digits of 'farm_key' in a client.json");
    if (!cli_connect(cli, error))
        return false;
    *key = cli->config->farm_key;
    return true;
}

/* A build leaves OUT/NAME.provenance.json beside OUT/NAME/. The file's place there gives the artifact's `*name`. */
static char *find_provenance(const char *file, char **name)
{
    g_autofree char *path = fs_real_path(file);
    for (size_t end = path ? strlen(path) : 0; end > 0; end--) {
        g_autofree char *candidate = g_strdup_printf("%.*s" PROVENANCE_SUFFIX, (int)end, path);
        g_autofree char *failure = g_strdup_printf("%.*s" FAILURE_SUFFIX, (int)end, path);
        if (path[end] == '/' && g_file_test(failure, G_FILE_TEST_IS_REGULAR))
            return g_steal_pointer(&failure);
        if (path[end] == '/' && g_file_test(candidate, G_FILE_TEST_IS_REGULAR)) {
            *name = g_strdup(path + end + 1);
            return g_steal_pointer(&candidate);
        }
    }
    return NULL;
}

static json_t *verify(const char *provenance, const char *wanted, const Digest *digest, const PublicKey *key,
                      GError **error)
{
    if (g_str_has_suffix(provenance, FAILURE_SUFFIX))
        return fail_null(error, FARM_ERROR_CORRUPT, "the job in '%s' failed, and so has no provenance", provenance);
    g_autoptr(GBytes) text = fs_read_file(AT_FDCWD, provenance, 256 * MIB, error);
    g_autoptr(json_t) envelope = text ? json_parse_bytes(text, provenance, error) : NULL;
    g_autoptr(json_t) statement = envelope ? dsse_open(envelope, key, error) : NULL;
    g_autoptr(json_t) artifacts = provenance_artifacts(statement);
    json_each (artifact, artifacts) {
        g_autofree char *name = json_to_bytes(json_object_get(artifact, "path"));
        if (g_strcmp0(json_text(artifact, "sha256"), digest->hex) != 0 || json_text(artifact, "link") ||
            (wanted && g_strcmp0(name, wanted) != 0))
            continue;
        json_t *report =
            json_pack("{sb sO ss?}", "verified", true, "artifact", artifact, "job", provenance_job_id(statement));
        json_object_update(report, (json_t *)provenance_request(statement));
        json_object_update(report, (json_t *)provenance_builder(statement));
        return report;
    }
    if (statement)
        fail(error, FARM_ERROR_CORRUPT, "it is not what the job in '%s' built", provenance);
    return NULL;
}

/* A browser saves an artifact and its provenance side by side, and numbers a name that it has saved before. Gives one
 * that vouches for the file, or else the first. */
static char *find_downloaded(const char *file, const Digest *digest, const PublicKey *key, GError **error)
{
    g_autofree char *folder = g_path_get_dirname(file);
    g_autofree char *first = NULL;
    g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
    for (const char *name; listing && (name = g_dir_read_name(listing));) {
        g_autofree char *path = g_build_filename(folder, name, NULL);
        if (!g_pattern_match_simple("*.provenance*.json", name) || !g_file_test(path, G_FILE_TEST_IS_REGULAR))
            continue;
        g_autoptr(GError) cause = NULL;
        g_autoptr(json_t) report = verify(path, NULL, digest, key, &cause);
        if (report)
            return g_steal_pointer(&path);
        if (!first || strcmp(path, first) < 0) {
            g_free(first);
            first = g_steal_pointer(&path);
        }
    }
    return first ? g_steal_pointer(&first)
                 : fail_null(error, FARM_ERROR_INVALID,
                             "there is no provenance beside '%s' or a folder of it; name it with --provenance", file);
}

static void print_report(const char *file, const json_t *report)
{
    const json_t *source = json_object_get(report, "source"), *toolchain = json_object_get(report, "toolchain");
    cli_print_line(stdout, "%s: verified; job %s built it from %s %s with %s@%s on %s", file,
                   json_text_or(report, "job", ""), json_text_or(source, "git", "the tree"),
                   json_text_or(source, "commit", json_text_or(source, "tree", "")),
                   json_text_or(toolchain, "name", ""), json_text_or(toolchain, "version", ""),
                   json_text_or(report, "worker", ""));
}

static bool check_file(Cli *cli, const char *given, const PublicKey *key, GError **error)
{
    const char *file = cli->arguments[1];
    auto_fd int fd = g_file_test(file, G_FILE_TEST_IS_REGULAR) ? open(file, O_RDONLY | O_CLOEXEC) : -1;
    Digest digest;
    if (fd < 0)
        return fail(error, FARM_ERROR_INVALID, "'%s' is not a file that can be read", file);
    g_autofree char *name = NULL;
    if (!digest_of_fd(fd, file, &digest, error))
        return false;
    g_autofree char *provenance = given ? g_strdup(given) : find_provenance(file, &name);
    if (!provenance && !(provenance = find_downloaded(file, &digest, key, error)))
        return false;
    g_autoptr(GError) cause = NULL;
    g_autoptr(json_t) report = verify(provenance, name, &digest, key, &cause);
    if (!report) {
        g_autofree char *message = text_printable(cause->message);
        fprintf(stderr, "accelfarm: '%s' is not verified: %s\n", file, message);
        report = json_pack("{sb ss}", "verified", false, "message", message);
        cli->status = EXIT_BUILD_FAILED;
    }
    if (!cli_report_json(cli, report) && !cause)
        print_report(file, report);
    return true;
}

bool command_verify(Cli *cli, GError **error)
{
    g_autofree char *provenance = NULL;
    g_autofree char *given_key = NULL;
    gboolean print_key = false;
    const GOptionEntry entries[] = {
        {"provenance", 0, 0, G_OPTION_ARG_FILENAME, &provenance,
         "The job's provenance (default: the one beside the artifact's folder, or beside it)", "FILE"},
        {"key", 0, 0, G_OPTION_ARG_FILENAME, &given_key, "The farm's public key (default: client.json's)", "HEX"},
        {"print-key", 0, 0, G_OPTION_ARG_NONE, &print_key, "Only print that key as PEM, for cosign", NULL},
        {0},
    };
    PublicKey key;
    if (!cli_parse(cli, entries, 0, 1, error))
        return false;
    if (!print_key == !cli->arguments[1])
        return fail(error, FARM_ERROR_INVALID, "usage: accelfarm verify FILE, or accelfarm verify --print-key");
    if (!choose_key(cli, given_key, &key, error))
        return false;
    if (!print_key)
        return check_file(cli, provenance, &key, error);
    g_autofree char *pem = key_public_pem(&key);
    fputs(pem, stdout);
    return true;
}
