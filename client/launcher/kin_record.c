#include "client/launcher/kin_record.h"

#include "client/launcher/depfile.h"
#include "client/launcher/fit.h"
#include "client/launcher/kin_comments.h"
#include "client/launcher/local_run.h"
#include "client/launcher/remote.h"
#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/compilers/macros.h"

#include <string.h>

typedef struct {
    Launch *launch;
    Relative relative;
    GStringChunk *strings;
    UnitResult *result;
} Derivation;

static void derivation_clear(Derivation *derivation)
{
    g_ptr_array_unref(derivation->relative.macros);
    g_array_unref(derivation->relative.seen);
    g_hash_table_unref(derivation->relative.old);
    g_string_chunk_free(derivation->strings);
    shape_unref(derivation->result);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Derivation, derivation_clear)

static char *moved_text(const Derivation *derivation, const char *text)
{
    return kin_replace_roots(text, (Words)derivation->relative.then->roots, (Words)derivation->launch->kin->roots);
}

static const char *moved_path(const Derivation *derivation, const char *path)
{
    Words then = (Words)derivation->relative.then->roots;
    int best = -1;
    for (int i = 0; then[i]; i++)
        if (path_below(path, then[i]) && (best < 0 || strlen(then[i]) > strlen(then[best])))
            best = i;
    g_autofree char *moved =
        best < 0 ? NULL : g_strconcat(derivation->launch->kin->roots[best], path + strlen(then[best]), NULL);
    return g_string_chunk_insert_const(derivation->strings, moved ? moved : path);
}

static char *definitions_of(const GPtrArray *macros, const char *name)
{
    GString *all = g_string_new(NULL);
    list_each (const char, macro, macros) {
        g_autofree char *its = macros_name(macro);
        if (g_str_equal(its, name))
            g_string_append_printf(all, "%zu%s", strlen(macro), macro);
    }
    return g_string_free(all, false);
}

static void compare_macros(const GPtrArray *then, const GPtrArray *now, GPtrArray *differing)
{
    const GPtrArray *both[] = {then, now};
    for (size_t i = 0; i < G_N_ELEMENTS(both) && !g_strv_equal(text_list_words(then), text_list_words(now)); i++) {
        list_each (const char, macro, both[i]) {
            g_autofree char *name = macros_name(macro), *one = definitions_of(then, name),
                            *other = definitions_of(now, name);
            if (!g_str_equal(one, other))
                text_list_add_once(differing, name);
        }
    }
}

static bool is_renamed(const Derivation *derivation, const char *then, const char *now)
{
    g_autofree char *moved = then ? moved_text(derivation, then) : NULL;
    return g_strcmp0(moved, now) != 0;
}

/* The folders above a root, or above an output that is now another, were only on the way. */
static bool was_on_the_way(const Relative *relative, const Seen *seen, const char *path)
{
    bool is_above = false;
    for (unsigned i = 0; seen->kind == SEEN_FOLDER && relative->then->roots[i]; i++)
        is_above |= relative->moved & 1U << i && path_below(relative->then->roots[i], path);
    list_each (const Output, output,
               relative->is_renamed && seen->kind == SEEN_FOLDER ? relative->record->result->outputs : NULL)
        is_above |= path_below(output->path, path + 1) != NULL;
    return is_above && !text_is_among(path, (Words)relative->record->result->climbed);
}

static void move_observation(Derivation *derivation)
{
    Relative *relative = &derivation->relative;
    array_each (const Seen, seen, relative->record->seen) {
        g_autofree char *path = seen->kind == SEEN_FOLDER ? seen_path(seen) : NULL;
        if (path && (was_on_the_way(relative, seen, path) || text_is_among(path, (Words)relative->then->roots)))
            continue;
        Seen moved = *seen;
        moved.folder = moved_path(derivation, seen->folder);
        g_array_append_val(relative->seen, moved);
    }
}

static bool compare(Derivation *derivation)
{
    Relative *relative = &derivation->relative;
    const Kin *then = relative->then, *now = derivation->launch->kin;
    const UnitCommand *command = relative->command;
    if (!g_strv_equal(text_list_words(then->words), text_list_words(now->words)) ||
        g_strv_length(then->roots) != g_strv_length(now->roots) || command->exact || command->links ||
        *command->input.hex)
        return false;
    for (unsigned i = 0; now->roots[i]; i++)
        relative->moved |= g_str_equal(then->roots[i], now->roots[i]) ? 0 : 1U << i;
    relative->is_renamed =
        is_renamed(derivation, then->output, now->output) || is_renamed(derivation, then->depfile, now->depfile);
    compare_macros(then->macros, now->macros, relative->macros);
    move_observation(derivation);
    return relative->macros->len == 0 || !(derivation->launch->invocation->line->marks & MARK_MACROS);
}

/* A precompiled header holds paths and macros in a form of its own, and a wrapper may add any. */
static bool is_plain(const Record *record)
{
    const UnitResult *result = record->result;
    array_each (const Seen, seen, record->seen)
        if (seen_is_read(seen->kind) && (file_is_precompiled(seen->name) || file_is_precompiled(seen->folder)))
            return false;
    return !result->programs && !*result->streams[0].hex && !(result->folders && *result->folders) &&
           !(result->removed && *result->removed);
}

/* NULL where it has no counterpart. */
static char *place_of(const Derivation *derivation, const Output *output)
{
    const Launch *launch = derivation->launch;
    g_autofree char *then = g_strconcat("/", output->path, NULL);
    if (!derivation->relative.is_renamed)
        return g_strdup(moved_path(derivation, then));
    bool is_depfile = kin_is_depfile(&derivation->relative, output);
    const Kin *old = derivation->relative.then;
    g_autofree char *object =
        old->output ? g_canonicalize_filename(old->output, derivation->relative.command->directory) : NULL;
    list_each (const Name, name, is_depfile || g_strcmp0(object, then) == 0 ? launch->names : NULL) {
        g_autofree char *stem = path_strip_extension(name->physical);
        if (name->means & (is_depfile && old->depfile ? MEANS_DEPFILE : MEANS_OUTPUT))
            return is_depfile && !old->depfile ? g_strconcat(stem, ".d", NULL) : g_strdup(name->physical);
    }
    return NULL;
}

static bool replace_blob(const Derivation *derivation, Digest *digest, int64_t *size, bool is_depfile)
{
    const Launch *launch = derivation->launch;
    const Relative *relative = &derivation->relative;
    g_autoptr(GBytes) old = store_read(local_cache_store(launch->cache), digest, GIB, NULL);
    size_t length = 0;
    const char *text = old ? g_bytes_get_data(old, &length) : NULL;
    if (length == 0 || strlen(text) != length)
        return false;
    char *made = is_depfile ? depfile_move(text, launch->invocation->line->traits, relative->then, launch->kin)
                            : moved_text(derivation, text);
    g_autoptr(GBytes) bytes = made ? g_bytes_new_take(made, strlen(made)) : NULL;
    *size = made ? (int64_t)strlen(made) : 0;
    /* A root may stand where it does not look like the start of a path. */
    for (unsigned i = 0; made && !is_depfile && relative->then->roots[i]; i++) {
        g_autofree char *marked = kin_replace_roots(text, (Words)relative->then->roots, NULL);
        if (relative->moved & 1U << i && strstr(marked, relative->then->roots[i]))
            return false;
    }
    return bytes && local_cache_put(launch->cache, bytes, digest);
}

static bool move_result(Derivation *derivation)
{
    const Relative *relative = &derivation->relative;
    g_autoptr(json_t) copy = shape_encode(&unit_result_shape, relative->record->result);
    UnitResult *result = derivation->result = shape_decode(&unit_result_shape, copy, NULL);
    g_strfreev(result->roots);
    result->roots = g_strdupv(derivation->launch->kin->roots);
    for (GStrv folder = result->climbed; folder && *folder; folder++) {
        g_autofree char *then = *folder;
        *folder = g_strdup(moved_path(derivation, then));
    }
    list_each (Output, output, result->outputs) {
        g_autofree char *place = output->link ? NULL : place_of(derivation, output);
        if (!place ||
            (kin_is_depfile(relative, output) && !replace_blob(derivation, &output->sha256, &output->size, true)))
            return false;
        g_free(output->path);
        output->path = g_strdup(place + 1);
    }
    return !*result->streams[1].hex || !relative->moved ||
           replace_blob(derivation, &result->streams[1], &(int64_t){0}, false);
}

static bool has_entry(const GArray *entries, const Seen *wanted)
{
    array_each (const Seen, seen, entries)
        if (seen->name == wanted->name)
            return true;
    return false;
}

/* The old text may have been made just now, from the files that were taken to be the same. */
static bool has_no_new_difference(const Derivation *derivation, const GArray *differences)
{
    g_autoptr(GArray) now = g_array_new(false, false, sizeof(Seen));
    g_autoptr(GHashTable) links = shape_map_new();
    fit_observation_holds(derivation->launch, derivation->relative.seen, now, links);
    array_each (const Seen, seen, now)
        if (!has_entry(differences, seen))
            return false;
    return true;
}

/* The compiler reads the changed sources without making code. That gives their warnings, their depfile, and the files
 * that it finds now. The rest of the observation is of what made the code. */
static Record *check_again(Derivation *derivation, const GArray *differences)
{
    Launch *launch = derivation->launch;
    UnitResult *result = derivation->result;
    g_autoptr(GPtrArray) flags = text_list_new();
    traits_ask(launch->invocation->line->traits, flags, ASK_CHECK_ONLY, NULL);
    g_autoptr(LocalRun) run = local_run_new(launch, text_list_words(flags), NULL);
    const Record *check = run ? run->record : NULL;
    if (!check || check->result->uncached || !is_plain(check) ||
        !digest_equal(&check->result->streams[1], &result->streams[1]) ||
        !preprocessor_saw_the_same(launch->preprocessor, check) || !has_no_new_difference(derivation, differences))
        return NULL;
    unsigned replaced = 0;
    list_each (Output, output, result->outputs) {
        const Output *now = check->result->outputs->len == 1 ? check->result->outputs->pdata[0] : NULL;
        bool is_depfile =
            kin_is_depfile(&derivation->relative, derivation->relative.record->result->outputs->pdata[output_index]);
        if (is_depfile && (!now || !g_str_equal(now->path, output->path)))
            return NULL;
        replaced += is_depfile;
        output->sha256 = is_depfile ? now->sha256 : output->sha256;
        output->size = is_depfile ? now->size : output->size;
    }
    g_autoptr(GArray) seen = g_array_copy(check->seen);
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    array_each (const Seen, entry, check->seen)
        g_hash_table_add(known, g_strdup_printf("%c%s/%s", entry->kind, entry->folder, entry->name));
    array_each (const Seen, entry, derivation->relative.seen)
        if (!has_entry(differences, entry) &&
            g_hash_table_add(known, g_strdup_printf("%c%s/%s", entry->kind, entry->folder, entry->name)))
            g_array_append_vals(seen, entry, 1);
    g_strfreev(result->climbed);
    result->climbed = g_strdupv(check->result->climbed);
    return replaced == check->result->outputs->len
               ? local_cache_make_record(launch->cache, launch->command, result, seen)
               : NULL;
}

static bool refuse(Derivation *derivation, char *reason)
{
    Launch *launch = derivation->launch;
    const Relative *relative = &derivation->relative;
    g_autofree char *owned = reason;
    if (reason && *reason && !launch->refusal)
        launch->refusal = g_strdup_printf("the result %s%s does not serve, because %s",
                                          relative->moved ? "from " : "with other macros",
                                          relative->moved ? relative->command->directory : "", reason);
    return reason;
}

Record *kin_record_derive(Launch *launch, const Record *record, bool from_farm, const char **counter)
{
    g_autoptr(UnitCommand) command =
        record && fit_may_serve(launch, record) && is_plain(record) ? record_command(record) : NULL;
    g_autoptr(Kin) then = command && *command->argv ? kin_outline(command, (Words)record->result->roots) : NULL;
    if (!then)
        return NULL;
    g_auto(Derivation) derivation = {
        launch,
        {record, command, then, .macros = text_list_new(), g_array_new(false, false, sizeof(Seen)), shape_map_new()},
        g_string_chunk_new(4096)};
    const Relative *relative = &derivation.relative;
    g_autoptr(GArray) differences = g_array_new(false, false, sizeof(Seen));
    g_autoptr(GHashTable) links = shape_map_new();
    if (!compare(&derivation))
        return NULL;
    bool holds = fit_observation_holds(launch, relative->seen, differences, links);
    bool has_changed = !holds && !kin_comments_pass_over(launch, &derivation.relative, differences, derivation.strings);
    if (g_hash_table_size(links) > 0 ||
        (has_changed && (launch->invocation->line->marks & MARK_MACROS ||
                         refuse(&derivation, kin_prove_text(launch, relative, differences)))))
        return NULL;
    if ((from_farm && !remote_fetch(launch, record, NULL)) || refuse(&derivation, kin_prove_move(launch, relative)) ||
        refuse(&derivation, kin_prove_restated(launch, relative)))
        return NULL;
    g_autofree char *used = relative->macros->len > 0 && !has_changed ? kin_prove_macros(launch, relative) : NULL;
    /* A macro that is named and never expanded is like a change to a file. */
    g_autofree char *differs = used ? kin_prove_text(launch, relative, differences) : NULL;
    if (differs && refuse(&derivation, g_steal_pointer(&used)))
        return NULL;
    has_changed |= used != NULL;
    *counter = has_changed || !holds       ? "hits_despite.text"
               : relative->macros->len > 0 ? "hits_despite.macro"
                                           : "hits_despite.folder";
    if (!move_result(&derivation))
        return NULL;
    return has_changed ? check_again(&derivation, differences)
                       : local_cache_make_record(launch->cache, launch->command, derivation.result, relative->seen);
}
