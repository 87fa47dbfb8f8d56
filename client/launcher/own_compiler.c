#include "client/launcher/own_compiler.h"

#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/project/environment.h"

#include <string.h>
#include <sys/utsname.h>

/* The sandbox's messages are in this locale. */
#define LOCALE "/usr/lib/locale/C.utf8"

struct OwnCompiler {
    /* "files" has the kind of each path, as in an observation; "variables" and "path" have names and folders as keys.
     */
    json_t *known;
    GPtrArray *headers, *libraries; /* text lists of folders */
    FarmToolchain toolchain;
    struct utsname machine;
};

void own_compiler_free(OwnCompiler *own)
{
    json_decref(own->known);
    g_ptr_array_unref(own->headers);
    g_ptr_array_unref(own->libraries);
    g_free(own);
}

static char *place_of(const Launch *launch)
{
    const char *language = "";
    list_each (const Name, name, launch->names)
        language = name->is_operand && file_is_source(name->spelled) ? path_extension(name->spelled) : language;
    g_autofree char *real = fs_real_path(launch->invocation->local);
    g_autofree char *name = g_strdup_printf("%s %s %s %d", launch->invocation->local, real, language,
                                            (launch->invocation->line->means & MEANS_NO_LINK) != 0);
    return g_strdup_printf("%s/compilers/%.32s", launch->folder, digest_of(name, strlen(name)).hex);
}

static bool is_header(const char *path)
{
    return strstr(path, "/include/") || strstr(path, "/include-fixed/");
}

static bool is_library(const char *path)
{
    return file_is_input(path) && !file_is_source(path) && !file_is_header(path);
}

static bool is_public(const char *path)
{
    struct stat status;
    return lstat(path, &status) == 0 && status.st_mode & S_IROTH;
}

/* A wrapper may read its user's settings and licences too. */
static bool belongs(const Launch *launch, const Seen *seen, const char *path)
{
    g_autofree char *real = fs_real_path(launch->invocation->local), *bin = g_path_get_dirname(real ? real : "/");
    g_autofree char *prefix = g_path_get_dirname(bin);
    bool is_at_home = path_below(path, g_get_home_dir()) && !g_str_equal(g_get_home_dir(), "/");
    bool is_installed = path_below(path, prefix) && !path_below(g_get_home_dir(), prefix) &&
                        !text_is_among(path_name(prefix), WORDS(".local"));
    return !seen_is_read(seen->kind) ||
           (is_public(path) && policy_is_no_secret(launch->policy, path) &&
            (!is_at_home || is_installed || seen_is_program(seen->kind) || is_header(path) || is_library(path)));
}

void own_compiler_learn(const Launch *launch, const Record *record)
{
    g_autofree char *place = place_of(launch);
    g_autoptr(json_t) earlier = json_load_file(place, 0, NULL);
    g_autoptr(json_t) known =
        earlier ? json_deep_copy(earlier) : json_pack("{s{} s{} s{}}", "files", "variables", "path");
    json_t *files = json_object_get(known, "files");
    array_each (const Seen, seen, record->seen) {
        g_autofree char *path = seen->toolchain && !seen_is_absent(seen->kind) ? seen_path(seen) : NULL;
        const char *kind = path ? json_text_or(files, path, "") : NULL;
        if (seen->kind == SEEN_ON_PATH && !*seen->value)
            json_object_set(json_object_get(known, "path"), seen->folder, json_null());
        else if (path && seen->kind != SEEN_ON_PATH && *kind != SEEN_LISTED && !seen_is_read((SeenKind)*kind) &&
                 *kind != (char)seen->kind && belongs(launch, seen, path))
            json_object_set_new(files, path, json_string((char[]){(char)seen->kind, '\0'}));
    }
    map_each (name, value, record->result->programs ? record->result->variables : NULL)
        json_object_set(json_object_get(known, "variables"), name, json_null());
    g_autofree char *text = json_equal(known, earlier) ? NULL : json_canonical(known);
    if (text)
        temp_file_replace(place, text, strlen(text));
}

bool own_compiler_choose(Launch *launch)
{
    g_autofree char *place = place_of(launch);
    json_t *known = json_load_file(place, 0, NULL);
    if (!known)
        return false;
    static ToolchainContents nothing;
    OwnCompiler *own = launch->own = g_new(OwnCompiler, 1);
    *own = (OwnCompiler){known, text_list_new(), text_list_new()};
    uname(&own->machine);
    own->toolchain = (FarmToolchain){{ENVIRONMENT_OFFER_TARGET, UNIT_OWN, "0", ENVIRONMENT_BARE},
                                     ENVIRONMENT_BARE,
                                     own->machine.machine,
                                     .contents = &nothing};
    const json_t *files = json_object_get(known, "files");
    json_each_member (path, files) {
        SeenKind kind = (SeenKind)*json_text_or(files, path, "");
        g_autofree char *folder = kind == SEEN_FOLDER ? g_strconcat(path, "/", NULL) : g_path_get_dirname(path);
        if (kind == SEEN_FOLDER && is_header(folder))
            text_list_add_once(own->headers, path);
        else if (seen_is_read(kind) && is_library(path))
            text_list_add_once(own->libraries, folder);
    }
    launch->toolchain = &own->toolchain;
    return true;
}

bool own_compiler_may_send(const OwnCompiler *own, const char *path, bool contents)
{
    const json_t *files = json_object_get(own->known, "files");
    g_autofree char *folder = g_path_get_dirname(path);
    SeenKind kind = (SeenKind)*json_text_or(files, path, "");
    if (contents ? seen_is_read(kind) : kind || *json_text_or(files, folder, "") == SEEN_LISTED)
        return true;
    bool is_searched =
        path_below(path, LOCALE) || (is_library(path) && text_is_among(folder, text_list_words(own->libraries)));
    list_each (const char, headers, own->headers)
        is_searched |= path_below(path, headers) && !strstr(path + strlen(headers), "/.") &&
                       (file_is_header(path) || !*path_extension(path));
    return is_searched && is_public(path);
}

void own_compiler_list(const OwnCompiler *own, GPtrArray *read, GPtrArray *found, GPtrArray *search)
{
    const json_t *files = json_object_get(own->known, "files");
    json_each_member (path, files) {
        /* Compilers include these unasked. The scan of the sources finds the other headers. */
        bool is_needed =
            !is_header(path) ||
            g_regex_match_simple("/(stdc-predef|cuda_runtime|__clang_\\w+_wrapper)\\.h$", path, G_REGEX_RAW, 0);
        SeenKind kind = (SeenKind)*json_text_or(files, path, "");
        if (is_needed || kind == SEEN_FOLDER || kind == SEEN_LINK)
            text_list_extend(seen_is_read(kind) ? read : found, WORDS(path));
    }
    strv_each (part, WORDS("CTYPE", "MESSAGES/SYS_LC_MESSAGES", "COLLATE", "NUMERIC", "TIME", "MONETARY", "PAPER",
                           "NAME", "ADDRESS", "TELEPHONE", "MEASUREMENT", "IDENTIFICATION"))
        text_list_add_printf(read, LOCALE "/LC_%s", part);
    list_each (const char, folder, own->headers)
        if (!text_is_among(path_name(folder),
                           WORDS("bits", "sys", "gnu", "types", "asm", "linux", "ext", "debug", "detail")))
            text_list_add_once(search, folder);
}

void own_compiler_describe(const OwnCompiler *own, json_t *request)
{
    json_t *variables = json_object();
    json_each_member (name, json_object_get(own->known, "variables"))
        if (g_getenv(name) && !g_str_has_prefix(name, "LD_"))
            json_object_set_new(variables, name, json_from_bytes(g_getenv(name)));
    g_auto(GStrv) all = g_strsplit(g_getenv("PATH") ? g_getenv("PATH") : "", ":", -1);
    g_autoptr(GPtrArray) folders = text_list_new();
    strv_each (folder, all)
        if (json_object_get(json_object_get(own->known, "path"), folder))
            text_list_add_once(folders, folder);
    text_list_add_once(folders, "/usr/bin");
    g_autofree char *search = text_join(":", text_list_words(folders));
    json_object_update_new(request,
                           json_pack("{so so}", "variables", variables, "search_path", json_from_bytes(search)));
}

bool own_compiler_has_locale(void)
{
    return g_file_test(LOCALE, G_FILE_TEST_IS_DIR);
}
