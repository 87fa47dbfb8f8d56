#include "client/launcher/inputs.h"

#include "client/launcher/own_compiler.h"
#include "client/launcher/toolchains.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/net/transfer.h"

#include <string.h>

#define MAX_LINKS 40

typedef struct {
    SeenKind kind;
    char *value;
    int64_t time;
    mode_t mode; /* where the command is exact */
} Input;

struct Inputs {
    const Launch *launch;
    GTree *entries; /* by path, so that each folder comes before what it holds */
    unsigned changes;
    char *refused;
};

static void input_free(void *data)
{
    g_free(((Input *)data)->value);
    g_free(data);
}

static int compare_paths(const void *a, const void *b, void *data G_GNUC_UNUSED)
{
    return strcmp(a, b);
}

Inputs *inputs_new(const Launch *launch)
{
    Inputs *inputs = g_new(Inputs, 1);
    *inputs = (Inputs){launch, g_tree_new_full(compare_paths, NULL, g_free, input_free)};
    return inputs;
}

void inputs_free(Inputs *inputs)
{
    g_tree_unref(inputs->entries);
    g_free(inputs->refused);
    g_free(inputs);
}

/* The deepest of the farm's folders that holds the path, or NULL. */
static const char *farm_root_of(const Inputs *inputs, const char *path)
{
    const char *deepest = NULL;
    strv_each (root, inputs->launch->toolchain->contents->roots)
        if (path_below(path, root) && (!deepest || strlen(root) > strlen(deepest)))
            deepest = root;
    return deepest;
}

static void drop(Inputs *inputs, const char *path)
{
    g_autofree char *below = g_strconcat(path, "/", NULL);
    for (GTreeNode *node;
         (node = g_tree_lower_bound(inputs->entries, below)) && g_str_has_prefix(g_tree_node_key(node), below);)
        g_tree_remove(inputs->entries, g_tree_node_key(node));
    inputs->changes += g_tree_remove(inputs->entries, path);
}

static bool put(Inputs *inputs, const char *path, Input input)
{
    const Input *known = g_tree_lookup(inputs->entries, path);
    if (known && known->kind == input.kind && known->time == input.time && known->mode == input.mode &&
        g_str_equal(known->value, input.value))
        return false;
    if (known)
        drop(inputs, path);
    input.value = g_strdup(input.value);
    g_tree_insert(inputs->entries, g_strdup(path), g_memdup2(&input, sizeof input));
    inputs->changes++;
    return true;
}

/* Puts `path` and the folders above it, which are known to be folders here. */
static void put_folders(Inputs *inputs, const char *path)
{
    if (!*path || g_str_equal(path, "/"))
        return;
    const Input *known = g_tree_lookup(inputs->entries, path);
    if (known && (known->kind == SEEN_FOLDER || known->kind == SEEN_OWN_FOLDER))
        return;
    g_autofree char *parent = g_path_get_dirname(path);
    put_folders(inputs, parent);
    const char *root = farm_root_of(inputs, path);
    const Invocation *invocation = inputs->launch->invocation;
    struct stat status;
    bool has_mode =
        !invocation->mode->is_compiler && path_below(path, invocation->directory) && stat(path, &status) == 0;
    put(inputs, path,
        (Input){root && policy_owns_below(inputs->launch->policy, path, root) ? SEEN_OWN_FOLDER : SEEN_FOLDER, "",
                .mode = has_mode ? status.st_mode : 0});
}

static bool is_wanted(const Inputs *inputs, const char *path, Supply how)
{
    const char *root = farm_root_of(inputs, path);
    bool over_farm = (how & SUPPLY_OVER_FARM) && policy_is_callers(inputs->launch->policy, path);
    return !observation_is_reserved(path, inputs->launch->own) &&
           (!root || over_farm || policy_owns_below(inputs->launch->policy, path, root));
}

static bool may_go(const Inputs *inputs, const char *path, bool contents)
{
    const Launch *launch = inputs->launch;
    return (contents ? policy_may_send : policy_may_describe)(launch->policy, path) ||
           (launch->own && policy_is_no_secret(launch->policy, path) &&
            own_compiler_may_send(launch->own, path, contents));
}

static bool is_allowed(Inputs *inputs, const char *path, bool allowed)
{
    if (!allowed) {
        g_free(inputs->refused);
        inputs->refused = g_strdup(path);
    }
    return allowed;
}

static bool put_in_folder(Inputs *inputs, const char *path, Input input)
{
    g_autofree char *folder = g_path_get_dirname(path);
    put_folders(inputs, folder);
    return put(inputs, path, input);
}

static bool supply_file(Inputs *inputs, const char *path, const struct stat *status, Supply how)
{
    const Launch *launch = inputs->launch;
    const Input *known = g_tree_lookup(inputs->entries, path);
    bool had_contents = known && seen_is_read(known->kind), contents = had_contents || (how & SUPPLY_CONTENTS);
    bool allowed = had_contents || (how & SUPPLY_LISTED) || may_go(inputs, path, contents);
    Digest digest;
    if (!is_allowed(inputs, path, allowed && S_ISREG(status->st_mode)) ||
        (contents && !digest_memo_get(launch->memo, AT_FDCWD, path, status, &digest, NULL)))
        return false;
    bool program = status->st_mode & S_IXUSR;
    g_autofree char *size = g_strdup_printf("%jd", (intmax_t)status->st_size);
    SeenKind kind = contents ? (program ? SEEN_READ_PROGRAM : SEEN_READ) : program ? SEEN_PROBED_PROGRAM : SEEN_PROBED;
    return put_in_folder(inputs, path,
                         (Input){kind, contents ? digest.hex : size, fs_nanoseconds(status->st_mtim),
                                 launch->invocation->exact && !g_str_equal(path, UNIT_ZONE) ? status->st_mode : 0}) &&
           contents;
}

/* Gives the link's target, which the caller owns, or NULL if the way ends here. */
static char *supply_link(Inputs *inputs, const char *path, Supply how)
{
    g_autofree char *target = fs_read_link(AT_FDCWD, path, NULL);
    if (!target || !is_wanted(inputs, path, how))
        return g_steal_pointer(&target);
    if (!is_allowed(inputs, path, (how & (SUPPLY_NAMED | SUPPLY_LISTED)) || may_go(inputs, path, false)))
        return NULL;
    put_in_folder(inputs, path, (Input){SEEN_LINK, target});
    policy_follow_link(inputs->launch->policy, path);
    return g_steal_pointer(&target);
}

static void supply_folder(Inputs *inputs, const char *path, Supply how)
{
    /* The compiler may pass through any folder whose name it knows. It may not learn of others by listing. */
    if (is_wanted(inputs, path, how) && is_allowed(inputs, path, !(how & SUPPLY_CHILD) || may_go(inputs, path, false)))
        put_folders(inputs, path);
}

char *inputs_supply(Inputs *inputs, const char *path, Supply how)
{
    g_autoptr(GString) at = g_string_new(NULL);
    g_autofree char *expanded = NULL;
    int links = 0;
    for (const char *rest = path + strspn(path, "/"); *rest; rest += strspn(rest, "/")) {
        g_autofree char *name = g_strndup(rest, strcspn(rest, "/"));
        size_t parent = at->len;
        rest += strlen(name);
        if (!path_is_name(name)) {
            g_string_truncate(at,
                              g_str_equal(name, "..") && at->len ? (size_t)(strrchr(at->str, '/') - at->str) : at->len);
            continue;
        }
        g_string_append(g_string_append_c(at, '/'), name);
        struct stat status;
        if ((g_str_equal(at->str, UNIT_ZONE) ? stat : lstat)(at->str, &status) < 0 || path_below(at->str, "/proc")) {
            drop(inputs, at->str);
            return NULL;
        }
        if (S_ISDIR(status.st_mode)) {
            supply_folder(inputs, at->str, *rest ? how & ~SUPPLY_CHILD : how);
        } else if (!S_ISLNK(status.st_mode)) {
            bool added = is_wanted(inputs, at->str, how) &&
                         supply_file(inputs, at->str, &status, *rest ? how & ~SUPPLY_CONTENTS : how);
            return added ? g_strdup(at->str) : NULL;
        } else {
            g_autofree char *target = supply_link(inputs, at->str, how);
            g_autofree char *earlier = expanded;
            expanded = target && ++links <= MAX_LINKS && (*rest || !(how & SUPPLY_NO_FOLLOW))
                           ? g_strconcat(target, rest, NULL)
                           : NULL;
            if (!expanded)
                return NULL;
            how &= ~SUPPLY_LISTED;
            rest = expanded;
            g_string_truncate(at, *target == '/' ? 0 : parent);
        }
    }
    return NULL;
}

unsigned inputs_changes(const Inputs *inputs)
{
    return inputs->changes;
}

const char *inputs_refused(const Inputs *inputs)
{
    return inputs->refused;
}

void inputs_forget_refusal(Inputs *inputs)
{
    g_clear_pointer(&inputs->refused, g_free);
}

void inputs_refresh(Inputs *inputs)
{
    g_autoptr(GPtrArray) paths = text_list_new();
    for (GTreeNode *node = g_tree_node_first(inputs->entries); node; node = g_tree_node_next(node))
        g_ptr_array_add(paths, g_strdup(g_tree_node_key(node)));
    strv_each (path, paths->pdata)
        g_free(inputs_supply(inputs, path, SUPPLY_NO_FOLLOW | SUPPLY_OVER_FARM));
}

static json_t *describe_unit(const Launch *launch, bool again)
{
    const Invocation *invocation = launch->invocation;
    g_autofree char *selector = toolchains_selector(launch->toolchain);
    g_autofree char *wanted = toolchains_wanted(launch);
    g_autoptr(GDateTime) now = g_date_time_new_now_local();
    return json_pack("{ss ss* so ss ss so* sI ss* sb sb}", "toolchain", selector, "fingerprint", wanted, "command",
                     shape_encode(&unit_command_shape, launch->command), "lineage", launch->lineage.hex, "place",
                     launch->place.hex, "terminal",
                     invocation->terminal ? shape_encode(&terminal_shape, invocation->terminal) : NULL, "utc_offset",
                     (json_int_t)(g_date_time_get_utc_offset(now) / G_TIME_SPAN_SECOND), "memory",
                     invocation->mode->has_worker ? g_getenv("ACCELFARM_MEMORY") : NULL, "no_cache", launch->no_cache,
                     "again", again);
}

/* What an earlier run has read was on the farm then. */
static GHashTable *list_known(const Record *earlier)
{
    GHashTable *known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    if (earlier && !g_str_equal(earlier->result->toolchain->name, UNIT_LOCAL))
        array_each (const Seen, seen, earlier->seen)
            if (seen_is_read(seen->kind) && (!seen->toolchain || unit_is_callers_compiler(earlier->result)))
                g_hash_table_add(known, g_strndup(seen->value, DIGEST_LENGTH));
    return known;
}

json_t *inputs_send(const Inputs *inputs, bool again, const Record *earlier, GString *enclosed, GError **error)
{
    const Invocation *invocation = inputs->launch->invocation;
    g_autoptr(json_t) request = describe_unit(inputs->launch, again);
    auto_fd int top = open("/", O_PATH | O_CLOEXEC);
    g_autoptr(Upload) upload = upload_new();
    const FarmToolchain *toolchain = inputs->launch->toolchain;
    if (toolchain->environment)
        json_object_update_new(
            request, json_pack("{ss ss*}", "environment", toolchain->environment, "machine", toolchain->machine));
    const Kin *kin = inputs->launch->kin;
    if (kin)
        json_object_update_new(request,
                               json_pack("{ss so}", "kin", kin->key.hex, "roots", json_from_words((Words)kin->roots)));
    if (inputs->launch->own)
        own_compiler_describe(inputs->launch->own, request);
    json_t *list = json_array(), *times = json_array();
    json_object_set_new(request, "inputs", list);
    json_object_set_new(request, "times", times);
    Digest digest;
    for (GTreeNode *node = g_tree_node_first(inputs->entries); node; node = g_tree_node_next(node)) {
        const Input *input = g_tree_node_value(node);
        bool is_compilers = inputs->launch->own && !policy_is_callers(inputs->launch->policy, g_tree_node_key(node));
        json_array_append_new(list, json_pack("[osoo*o*]", json_from_bytes(g_tree_node_key(node)),
                                              (char[]){(char)input->kind, '\0'}, json_from_bytes(input->value),
                                              input->mode || is_compilers ? json_integer(input->mode) : NULL,
                                              is_compilers ? json_true() : NULL));
        json_array_append_new(times, json_integer(is_compilers ? 0 : input->time));
        const char *path = g_tree_node_key(node);
        g_autofree char *real = g_str_equal(path, UNIT_ZONE) ? fs_real_path(path) : NULL;
        if (seen_is_read(input->kind) && digest_parse(input->value, &digest))
            upload_add_file(upload, &digest, top, (real ? real : path) + 1);
    }
    if (invocation->input)
        upload_add_bytes(upload, &inputs->launch->command->input, invocation->input);
    g_autoptr(GHashTable) known = list_known(earlier);
    return transfer_enclose(inputs->launch->api, upload, known, enclosed, error) ? g_steal_pointer(&request) : NULL;
}
