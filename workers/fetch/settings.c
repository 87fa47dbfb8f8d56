#include "workers/fetch/settings.h"

#include "common/base/path.h"

#include <string.h>

#define AUTHORITY "fetch/authority.pem"
#define BRIDGE "fetch/git-bridge"
#define GIT_CONFIG "fetch/gitconfig"
#define IN_PLAN(name) LAYOUT_PLAN "/" name

extern const char script_git_bridge[], script_git_wrapper[];

static const struct {
    const char *value;
    const char *names[6];
} variables[] = {
    {"http://" PROXY_HOST ":" G_STRINGIFY(PROXY_PORT), {"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"}},
    /* The proxy itself finds a job's servers on localhost and 127.0.0.1, since a rule may name those too. */
    {"::1,0.0.0.0," SANDBOX_HOST, {"no_proxy", "NO_PROXY"}},
    {IN_PLAN(AUTHORITY),
     {"SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}},
};

/* wget and CMake read no variable, and look where Debian or Red Hat keeps the authorities. */
static const char *const links[][2] = {
    {IN_PLAN(AUTHORITY), "/etc/ssl/certs/ca-certificates.crt"},
    {IN_PLAN(AUTHORITY), "/etc/pki/tls/certs/ca-bundle.crt"},
    {IN_PLAN(GIT_CONFIG), "/etc/gitconfig"},
};

static bool write_git_config(const Job *job, GError **error)
{
    g_autoptr(GString) config =
        g_string_new("[core]\nsshCommand = " IN_PLAN(BRIDGE) "\ngitProxy = " IN_PLAN(BRIDGE) "\n");
    g_string_append(config, "[ssh]\nvariant = ssh\n[advice]\ndetachedHead = false\n");
    strv_each (prefix, job->request->local_git) {
        g_autoptr(GString) path = g_string_new(g_str_has_prefix(prefix, "file://") ? prefix + strlen("file://") : "/");
        g_string_truncate(path, path->len - (g_str_has_suffix(path->str, ".git") ? strlen(".git") : 0));
        g_string_replace(path, "\"", "\\\"", 0);
        g_string_append_printf(config, "[url \"ssh://accelfarm-local%s\"]\ninsteadOf = \"file://%s\"\n", path->str,
                               path->str);
    }
    return job_write(job, GIT_CONFIG, config->str, error);
}

/* A worker without git must not seem to have one. */
static bool wrap_git(const Job *job, GError **error)
{
    g_autofree char *search = toolchain_path(job->toolchain);
    g_auto(GStrv) folders = g_strsplit(search, ":", -1);
    strv_each (folder, folders) {
        g_autofree char *git = path_join(folder, "git");
        if (!g_file_test(git, G_FILE_TEST_IS_EXECUTABLE))
            continue;
        g_autofree char *quoted = g_shell_quote(git);
        g_autoptr(GString) wrapper = g_string_new(script_git_wrapper);
        g_string_replace(wrapper, "@GIT@", quoted, 1);
        return job_write(job, "bin/git", wrapper->str, error);
    }
    return true;
}

bool proxy_settings_apply(const Job *job, const char *certificate, Sandbox *sandbox, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(variables); i++)
        strv_each (name, variables[i].names)
            sandbox_set_variable(sandbox, name, variables[i].value);
    for (size_t i = 0; i < G_N_ELEMENTS(links); i++)
        sandbox_option(sandbox, WORDS("--symlink", links[i][0], links[i][1]));
    g_autoptr(GString) bridge = g_string_new(script_git_bridge);
    g_string_replace(bridge, "@HOST@/@PORT@", PROXY_HOST "/" G_STRINGIFY(PROXY_PORT), 0);
    return job_write(job, AUTHORITY, certificate, error) && job_write(job, BRIDGE, bridge->str, error) &&
           write_git_config(job, error) && wrap_git(job, error);
}
