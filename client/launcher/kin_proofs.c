#include "client/launcher/kin_proofs.h"

#include "client/launcher/old_inputs.h"
#include "common/base/bounds.h"
#include "common/base/path.h"
#include "common/compilers/source_text.h"

#include <elf.h>
#include <string.h>

static void start_preprocessor(Launch *launch)
{
    if (!launch->preprocessor && launch->kin &&
        preprocessed_is_possible(launch->invocation, launch->kin, launch->names))
        launch->preprocessor = preprocessor_start(launch->invocation, launch->kin, launch->kin->macros, NULL);
}

void kin_expect_run(Launch *launch)
{
    if (local_cache_keeps(launch->cache) && launch->kin && !old_inputs_can_be_shown(launch))
        start_preprocessor(launch);
}

static const Preprocessed *text_of(Launch *launch)
{
    start_preprocessor(launch);
    const Preprocessed *text = launch->preprocessor ? preprocessor_finish(launch->preprocessor) : NULL;
    return text && text->is_valid ? text : NULL;
}

void kin_keep_text(Launch *launch, const Record *record)
{
    if (local_cache_keeps(launch->cache) && launch->kin)
        old_inputs_keep(launch, record);
    const Preprocessed *text = launch->preprocessor && !record->result->uncached ? text_of(launch) : NULL;
    if (text && preprocessor_saw_the_same(launch->preprocessor, record))
        local_cache_keep(launch->cache, &record->digest, &text->digest);
}

bool kin_is_depfile(const Relative *relative, const Output *output)
{
    const Kin *then = relative->then;
    bool is_object = then->output && g_str_equal(path_name(then->output), path_name(output->path));
    return !is_object && (then->depfile ? g_str_equal(path_name(then->depfile), path_name(output->path))
                                        : g_str_has_suffix(output->path, ".d"));
}

/* The first of `texts` that the file holds, or NULL. Any, where it cannot be read. */
static const char *find_in_file(const char *path, const GPtrArray *texts, bool as_words)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new(path, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *data = size ? g_mapped_file_get_contents(file) : "";
    list_each (const char, text, texts)
        if (!file ||
            (as_words ? source_text_has_word(data, size, text) : memmem(data, size, text, strlen(text)) != NULL))
            return text;
    return NULL;
}

/* The first of the files that were read to hold one of `texts`, as a whole word if `as_words`; or NULL. Programs and
 * libraries count only where they lie in a root. The caller owns it. */
static char *find_in_inputs(const Launch *launch, const Relative *relative, const GPtrArray *texts, bool as_words)
{
    array_each (const Seen, seen, relative->seen) {
        bool is_in_root = path_any_holds((Words)launch->kin->roots, seen->folder);
        bool is_code = seen_is_program(seen->kind) || strstr(seen->name, ".so");
        bool is_systems = !as_words && path_any_holds(WORDS("/usr/include", "/usr/lib"), seen->folder);
        if (!seen_is_read(seen->kind) || texts->len == 0 || (!is_in_root && seen->toolchain && (is_code || is_systems)))
            continue;
        g_autofree char *path = seen_path(seen);
        strv_each (file, WORDS(path, g_hash_table_lookup(relative->old, path))) {
            const char *text = find_in_file(file, texts, as_words);
            if (text)
                return g_strdup_printf("%s %s '%s'", path, file == path ? "holds" : "held", text);
        }
    }
    return NULL;
}

static uint64_t number_at(const uint8_t *elf, size_t size, uint64_t offset, size_t width)
{
    uint64_t number = 0;
    for (size_t i = 0; offset < size && width <= size - offset && i < width; i++)
        number = number << 8 | elf[offset + (elf[EI_DATA] == ELFDATA2MSB ? i : width - 1 - i)];
    return number;
}

/* An assembler may compress debug information unasked. */
static bool is_searchable(const uint8_t *data, size_t size)
{
    if (!data)
        return true;
    if (size < sizeof(Elf64_Ehdr) || memcmp(data, ELFMAG, SELFMAG) != 0)
        return !source_text_is_binary((const char *)data, size);
#define FIELD(base, type, field)                                                                                       \
    (data[EI_CLASS] == ELFCLASS64                                                                                      \
         ? number_at(data, size, (base) + offsetof(Elf64_##type, field), sizeof(((Elf64_##type *)0)->field))           \
         : number_at(data, size, (base) + offsetof(Elf32_##type, field), sizeof(((Elf32_##type *)0)->field)))
    uint64_t table = FIELD(0, Ehdr, e_shoff), step = FIELD(0, Ehdr, e_shentsize), count = FIELD(0, Ehdr, e_shnum);
    for (uint64_t i = 0, all = count ? count : FIELD(table, Shdr, sh_size); i < MIN(all, size); i++)
        if (FIELD(table + i * step, Shdr, sh_flags) & SHF_COMPRESSED)
            return false;
    return !memmem(data, size, ".gnu.lto_", strlen(".gnu.lto_")) && !memmem(data, size, ".zdebug", strlen(".zdebug"));
}

static char *find_in_outputs(const Launch *launch, const Relative *relative, const GPtrArray *texts)
{
    list_each (const Output, output, relative->record->result->outputs) {
        if (kin_is_depfile(relative, output))
            continue;
        g_autoptr(GBytes) bytes = store_read(local_cache_store(launch->cache), &output->sha256, GIB, NULL);
        size_t size = 0;
        const uint8_t *data = bytes ? g_bytes_get_data(bytes, &size) : NULL;
        if (!bytes || !is_searchable(data, size))
            return g_strdup_printf("%s cannot be searched", path_name(output->path));
        list_each (const char, text, size ? texts : NULL)
            if (memmem(data, size, text, strlen(text)))
                return g_strdup_printf(
                    "%s holds '%s'%s", path_name(output->path), text,
                    launch->invocation->project ? "" : "; ACCELFARM_ROOT keeps a project's folder out of results");
    }
    return NULL;
}

static char *moved_path(const Launch *launch, const Relative *relative, const char *path)
{
    return kin_replace_roots(path, (Words)relative->then->roots, (Words)launch->kin->roots);
}

/* Whether the run may have come to a root from above, by its name. */
static bool is_entered(const Launch *launch, const Relative *relative, const char *then, const char *now)
{
    g_autofree char *parent = g_path_get_dirname(then), *moved = moved_path(launch, relative, parent);
    g_autofree char *by_name = path_join(moved, path_name(then));
    bool is_reached =
        path_any_holds((Words)relative->then->roots, parent) || path_below(parent, relative->command->directory);
    list_each (const Name, name, launch->names)
        is_reached |= !name->is_output && !g_str_equal(name->physical, now) && path_below(now, name->physical);
    strv_each (folder, relative->record->result->climbed) {
        g_autofree char *above = g_path_get_dirname(folder);
        is_reached |= path_below(parent, above) != NULL;
    }
    array_each (const Seen, seen, relative->record->seen)
        is_reached |= (seen_is_read(seen->kind) || seen->kind == SEEN_LINK) && path_below(parent, seen->folder);
    return is_reached && !g_str_equal(by_name, now);
}

/* Each way that the run found to a file must lead to the corresponding one now. */
static char *check_ways(const Launch *launch, const Relative *relative, const GPtrArray *names)
{
    strv_each (folder, relative->record->result->climbed) {
        g_autofree char *parent = g_path_get_dirname(folder), *moved = moved_path(launch, relative, folder);
        g_autofree char *one = moved_path(launch, relative, parent), *other = g_path_get_dirname(moved);
        if (!g_str_equal(one, other))
            return g_strdup_printf("a path leaves %s through '..'", folder);
    }
    list_each (const char, name, names) {
        g_autofree char *bare = g_strndup(name, strlen(name) - g_str_has_suffix(name, "/"));
        list_each (const char, word, launch->kin->words)
            if (strstr(word, name) || (g_str_has_suffix(word, bare) && strchr(word, '/')))
                return g_strdup_printf("an argument holds '%s'", bare);
        /* One that differs has a proof of its own. */
        list_each (const char, macro, launch->kin->macros)
            if (strstr(macro, name) && text_is_among(macro, text_list_words(relative->then->macros)))
                return g_strdup_printf("a macro holds '%s'", bare);
        array_each (const Seen, seen, relative->record->seen)
            if (seen->kind == SEEN_LINK && strstr(seen->value, bare))
                return g_strdup_printf("the link %s/%s leads to '%s'", seen->folder, seen->name, bare);
    }
    return find_in_inputs(launch, relative, names, false);
}

/* A prefix map works on the text of a path, and so can show a root's own name, or take in its neighbours. */
static char *check_neighbours(const Launch *launch, const Relative *relative, const char *then, const char *now)
{
    list_each (const Argument, argument, launch->invocation->line->arguments) {
        g_autofree char *old =
            argument->means & MEANS_PREFIX_MAP ? g_strndup(argument->text, strcspn(argument->text, "=")) : NULL;
        if (old && strlen(old) < strlen(now) && g_str_has_prefix(now, old) &&
            !path_any_holds((Words)launch->kin->roots, old))
            return g_strdup_printf("a prefix map takes in the folder above %s", now);
    }
    array_each (const Seen, seen, relative->record->seen)
        if (seen_is_read(seen->kind) && !path_any_holds((Words)relative->then->roots, seen->folder) &&
            (g_str_has_prefix(seen->folder, then) || g_str_has_prefix(seen->folder, now)))
            return g_strdup_printf("it also reads %s/%s", seen->folder, seen->name);
    return NULL;
}

static char *check_text_for_paths(Launch *launch, const Relative *relative)
{
    const Kin *kin = launch->kin;
    bool may_name_types = launch->invocation->line->traits->hashes_sources;
    unsigned visible = relative->moved & kin->spelled, unmapped = visible & ~kin->mapped;
    if (!unmapped && !(visible && may_name_types))
        return NULL;
    const Preprocessed *text = text_of(launch);
    return !text ? g_strdup("it names its inputs by their folder, and cannot be preprocessed here")
           : (unmapped && text->may_show_paths) || (may_name_types && text->may_name_types)
               ? g_strdup("its code asks for a file's path, as __FILE__ and assert() do; ACCELFARM_ROOT hides a "
                          "project's folder from those")
               : NULL;
}

char *kin_prove_move(Launch *launch, const Relative *relative)
{
    g_autoptr(GPtrArray) gone = text_list_new(), names = text_list_new();
    if (relative->moved && launch->invocation->line->traits->names_from_time && !launch->invocation->project)
        return g_strdup("this compiler derives private symbols' names from the source's folder; with ACCELFARM_ROOT, "
                        "any checkout's names serve");
    char *refusal = NULL;
    for (unsigned i = 0; !refusal && launch->kin->roots[i]; i++) {
        const char *then = relative->then->roots[i], *now = launch->kin->roots[i];
        if (!(relative->moved & 1U << i))
            continue;
        text_list_add_once(gone, then);
        text_list_add_once(names, then);
        strv_each (root, is_entered(launch, relative, then, now) ? WORDS(then, now) : NULL)
            text_list_add_printf(names, "%s/", path_name(root));
        refusal = check_neighbours(launch, relative, then, now);
    }
    refusal = refusal || !relative->moved ? refusal : find_in_outputs(launch, relative, gone);
    refusal = refusal || !relative->moved ? refusal : check_ways(launch, relative, names);
    return refusal ? refusal : check_text_for_paths(launch, relative);
}

static bool is_in_messages(const Launch *launch, const Relative *relative, const Preprocessed *text, const char *name)
{
    const Digest *digest = &relative->record->result->streams[1];
    g_autoptr(GBytes) earlier = *digest->hex ? store_read(local_cache_store(launch->cache), digest, GIB, NULL) : NULL;
    return strstr(text->messages->str, name) ||
           (*digest->hex &&
            (!earlier || source_text_has_word(g_bytes_get_data(earlier, NULL), g_bytes_get_size(earlier), name)));
}

/* The digest of the text that the relative's run had, or an empty one. `differences` is NULL where only macros differ.
 * The launch's own preprocessor runs meanwhile. */
static Digest earlier_text(Launch *launch, const Relative *relative, const GArray *differences)
{
    Digest digest = {""};
    if (local_cache_recall(launch->cache, &relative->record->digest, &digest))
        return digest;
    bool has_changed = differences && differences->len > 0;
    GHashTable *stand_ins = has_changed ? relative->old : NULL;
    if (has_changed && !(old_inputs_can_be_shown(launch) && old_inputs_find(launch, differences, stand_ins)))
        return digest;
    start_preprocessor(launch);
    g_autoptr(Preprocessor) old =
        launch->preprocessor ? preprocessor_start(launch->invocation, launch->kin, relative->then->macros, stand_ins)
                             : NULL;
    const Preprocessed *text = old ? preprocessor_finish(old) : NULL;
    return text && text->is_valid ? text->digest : digest;
}

char *kin_prove_macros(Launch *launch, const Relative *relative)
{
    char *mention = find_in_inputs(launch, relative, relative->macros, true);
    if (mention)
        return mention;
    Digest then = earlier_text(launch, relative, NULL);
    const Preprocessed *text = *then.hex ? text_of(launch) : NULL;
    if (!text)
        return g_strdup("it cannot be preprocessed here");
    list_each (const char, name, relative->macros)
        if (is_in_messages(launch, relative, text, name))
            return g_strdup_printf("its messages name %s", name);
    return digest_equal(&text->digest, &then) ? NULL : g_strdup("its preprocessed text differs");
}

/* With the old values, the preprocessor would have done just the same up to its first use of one. */
char *kin_prove_restated(const Launch *launch, const Relative *relative)
{
    const Invocation *invocation = launch->invocation;
    Words names = (Words)relative->record->result->restated;
    if (!names || !*names)
        return NULL;
    g_autoptr(GPtrArray) flags = text_list_of(text_list_words(launch->kin->macros));
    traits_ask(invocation->line->traits, flags, ASK_USED_MACROS, NULL);
    bool can_tell = flags->len > launch->kin->macros->len && !(invocation->line->marks & MARK_MACROS) &&
                    preprocessed_is_possible(invocation, launch->kin, launch->names);
    g_autoptr(Preprocessor) preprocessor = can_tell ? preprocessor_start(invocation, launch->kin, flags, NULL) : NULL;
    const Preprocessed *text = preprocessor ? preprocessor_finish(preprocessor) : NULL;
    strv_each (name, names)
        if (!text || !text->is_valid || text->assembles_files || !preprocessor_left_alone(preprocessor, name) ||
            is_in_messages(launch, relative, text, name))
            return g_strdup_printf("it may use %s", name);
    return NULL;
}

/* Only the preprocessor reads these, or looks for them. */
static bool is_for_preprocessor(const Seen *seen)
{
    bool is_code = file_is_header(seen->name) || file_is_source(seen->name);
    return !seen->toolchain && seen->kind != SEEN_ON_PATH && seen->kind != SEEN_LISTED &&
           (is_code || seen->kind == SEEN_FOLDER);
}

char *kin_prove_text(Launch *launch, const Relative *relative, const GArray *differences)
{
    array_each (const Seen, seen, differences)
        if (!is_for_preprocessor(seen))
            return g_strdup("");
    Digest then = local_cache_keeps(launch->cache) ? earlier_text(launch, relative, differences) : (Digest){""};
    const Preprocessed *text = *then.hex ? text_of(launch) : NULL;
    return text && !text->assembles_files && digest_equal(&text->digest, &then) ? NULL : g_strdup("");
}
