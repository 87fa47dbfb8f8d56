#include "client/launcher/guess.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/fortran.h"
#include "common/content/tree.h"

#include "client/launcher/include_scan.h"
#include "client/launcher/own_compiler.h"

#include <unistd.h>

#define MAX_SCANNED_SIZE (8 * MIB)

typedef struct {
    const Launch *launch;
    Inputs *inputs;
    Supply how;
    GPtrArray *search; /* the folders that the command names */
    GPtrArray *unscanned;
    GHashTable *tried;
    bool is_fortran;
} Guess;

static void guess_clear(Guess *guess)
{
    g_ptr_array_unref(guess->search);
    g_ptr_array_unref(guess->unscanned);
    g_hash_table_unref(guess->tried);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Guess, guess_clear)

static Guess guess_start(const Launch *launch, Inputs *inputs, Supply how)
{
    Guess guess = {launch,          inputs,          how,
                   text_list_new(), text_list_new(), g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    text_list_add_once(guess.search, launch->invocation->directory);
    list_each (const Name, name, launch->names)
        guess.is_fortran |= name->is_operand && file_is_fortran(name->spelled);
    /* Fortran also looks for modules where it writes them. */
    list_each (const Name, name, launch->names)
        if (S_ISDIR(name->type) && (!name->is_output || guess.is_fortran))
            text_list_add_once(guess.search, name->spelled);
    g_autoptr(GPtrArray) others = text_list_new();
    if (launch->own)
        own_compiler_list(launch->own, others, others, guess.search);
    return guess;
}

static void supply(Guess *guess, const char *path, Supply how)
{
    char *fresh = inputs_supply(guess->inputs, path, guess->how | how);
    if (fresh)
        g_ptr_array_add(guess->unscanned, fresh);
}

static void try_include(Guess *guess, const char *folder, const char *name)
{
    char *path = *name == '/' ? g_strdup(name) : path_join(folder, name);
    if (!g_hash_table_add(guess->tried, path) || access(path, F_OK) < 0)
        return;
    g_autofree char *precompiled = g_strconcat(path, ".gch", NULL);
    supply(guess, path, SUPPLY_CONTENTS);
    if (access(precompiled, F_OK) == 0)
        supply(guess, precompiled, SUPPLY_CONTENTS);
}

/* Every file of that name goes, wherever the compiler might look, so that the right one shadows the others. */
static void scan_text(Guess *guess, GBytes *text, const char *folder)
{
    g_autoptr(GPtrArray) names = include_scan(g_bytes_get_data(text, NULL), g_bytes_get_size(text));
    g_autoptr(GPtrArray) written = text_list_new();
    if (guess->is_fortran)
        fortran_scan(text, names, written, names);
    strv_each (name, names->pdata) {
        try_include(guess, folder, name);
        strv_each (other, guess->search->pdata)
            try_include(guess, other, name);
    }
}

static void scan_supplied(Guess *guess)
{
    while (guess->unscanned->len > 0 && guess->launch->invocation->mode->is_compiler) {
        g_autofree char *path = g_ptr_array_steal_index(guess->unscanned, guess->unscanned->len - 1);
        g_autofree char *folder = g_path_get_dirname(path);
        bool binary = file_is_input(path) && !file_is_source(path) && !file_is_header(path);
        g_autoptr(GBytes) text = binary ? NULL : fs_read_file(AT_FDCWD, path, MAX_SCANNED_SIZE, NULL);
        if (text)
            scan_text(guess, text, folder);
    }
}

static void supply_named(Guess *guess, const Name *name)
{
    bool contents = !name->is_output || guess->launch->invocation->line->traits->edits_in_place;
    supply(guess, name->spelled, SUPPLY_NAMED | (contents ? SUPPLY_CONTENTS : SUPPLY_NO_FOLLOW));
    if (contents && file_is_header(name->spelled))
        try_include(guess, "", name->spelled);
}

static void supply_earlier(Guess *guess, const Record *earlier)
{
    g_autoptr(UnitCommand) command = record_command(earlier);
    if (!command || !g_str_equal(command->directory, guess->launch->command->directory))
        return;
    array_each (const Seen, seen, earlier->seen) {
        g_autofree char *path =
            (seen->toolchain && !guess->launch->own) || seen_is_absent(seen->kind) ? NULL : seen_path(seen);
        if (path)
            supply(guess, path, SUPPLY_NO_FOLLOW | SUPPLY_OVER_FARM | (seen_is_read(seen->kind) ? SUPPLY_CONTENTS : 0));
    }
}

static void supply_compiler(Guess *guess)
{
    g_autoptr(GPtrArray) read = text_list_new(), found = text_list_new();
    own_compiler_list(guess->launch->own, read, found, guess->search);
    list_each (const char, path, found)
        supply(guess, path, SUPPLY_NO_FOLLOW);
    list_each (const char, path, read)
        if (file_is_header(path))
            supply(guess, path, SUPPLY_CONTENTS);
        else
            g_free(inputs_supply(guess->inputs, path, SUPPLY_CONTENTS));
}

void guess_inputs(const Launch *launch, Inputs *inputs, const Record *earlier)
{
    const Invocation *invocation = launch->invocation;
    g_auto(Guess) guess = guess_start(launch, inputs, 0);
    supply(&guess, invocation->directory, SUPPLY_NAMED);
    if (g_hash_table_contains(invocation->variables, "PWD"))
        supply(&guess, g_getenv("PWD"), SUPPLY_NAMED);
    if (launch->own)
        supply_compiler(&guess);
    if (invocation->local) {
        g_autofree char *program = *invocation->local == '/' ? g_strdup(invocation->local)
                                                             : path_join(invocation->directory, invocation->local);
        supply(&guess, program, SUPPLY_NAMED | SUPPLY_CONTENTS);
    }
    list_each (const Name, name, launch->names)
        supply_named(&guess, name);
    list_each (const TreeEntry, entry, launch->listing) {
        g_autofree char *path = path_join(invocation->directory, entry->path);
        supply(&guess, path, SUPPLY_CONTENTS | SUPPLY_LISTED | SUPPLY_NO_FOLLOW);
    }
    if (earlier)
        supply_earlier(&guess, earlier);
    strv_each (hint, launch->hints)
        supply(&guess, hint, SUPPLY_CONTENTS);
    map_each (path, first, invocation->links)
        supply(&guess, path, SUPPLY_CONTENTS | SUPPLY_OVER_FARM);
    g_free(inputs_supply(inputs, UNIT_ZONE, SUPPLY_CONTENTS));
    if (invocation->input)
        scan_text(&guess, invocation->input, invocation->directory);
    scan_supplied(&guess);
}

static void supply_children(Guess *guess, const char *folder, bool headers)
{
    auto_fd int fd = fs_open_folder(AT_FDCWD, folder, NULL);
    g_autoptr(GPtrArray) names = fd < 0 ? NULL : fs_list(fd, folder, NULL);
    strv_each (name, names ? names->pdata : NULL) {
        g_autofree char *path = path_join(folder, name);
        if (headers ? file_is_header(name) : !g_str_equal(name, ".git"))
            supply(guess, path, SUPPLY_CHILD | (headers ? SUPPLY_CONTENTS : SUPPLY_NO_FOLLOW));
    }
}

void guess_again(const Launch *launch, Inputs *inputs, const GArray *differences, bool generous)
{
    g_auto(Guess) guess = guess_start(launch, inputs, SUPPLY_OVER_FARM);
    inputs_refresh(inputs);
    inputs_forget_refusal(inputs);
    array_each (const Seen, seen, differences) {
        g_autofree char *path = seen_path(seen);
        if (seen->kind == SEEN_LISTED)
            supply_children(&guess, path, false);
        else if (seen->kind != SEEN_ON_PATH)
            supply(&guess, path, seen->kind == SEEN_WANTED || seen_is_read(seen->kind) ? SUPPLY_CONTENTS : 0);
        if (generous && seen->kind == SEEN_WANTED && file_is_header(seen->name))
            supply_children(&guess, seen->folder, true);
    }
    scan_supplied(&guess);
}
