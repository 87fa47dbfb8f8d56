#include "client/launcher/preprocessed.h"

#include "client/launcher/programs.h"
#include "client/launcher/stand_ins.h"
#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/source_text.h"
#include "common/project/wrapper.h"

#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>

struct Preprocessor {
    const Invocation *invocation;
    const Kin *kin;
    GHashTable *stand_ins; /* or NULL */
    GPid pid;              /* 0 once it has been waited for */
    int text, messages;
    int64_t started_at; /* in nanoseconds, by the clock that dates files */
    Preprocessed found;
};

bool preprocessed_is_possible(const Invocation *invocation, const Kin *kin, const GPtrArray *names)
{
    g_autoptr(GPtrArray) flags = text_list_new();
    traits_ask(invocation->line->traits, flags, ASK_PREPROCESS, NULL);
    int unseen_outputs = -(kin->output != NULL) - (kin->depfile != NULL);
    bool is_c = false;
    list_each (const Name, name, names) {
        unseen_outputs += name->is_output;
        is_c |= name->is_operand && source_text_is_c(name->spelled) &&
                !text_is_among(path_extension(name->spelled), WORDS(".cu", ".hip", ".cl", ".kps", ".xpu"));
    }
    const char *language = command_line_value(invocation->line, MEANS_LANGUAGE);
    g_autoptr(CommandLine) rest =
        command_line_parse(invocation->line->traits, text_list_words(kin->reading) + 1, NULL, true);
    return invocation->local && flags->len > 0 && is_c && unseen_outputs <= 0 &&
           !(rest->means & (MEANS_ANY_OUTPUT | MEANS_LISTS_TOO)) &&
           (!language || text_is_among(language, WORDS("c", "c++")));
}

Preprocessor *preprocessor_start(const Invocation *invocation, const Kin *kin, const GPtrArray *macros,
                                 GHashTable *stand_ins)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    Preprocessor *preprocessor = g_new(Preprocessor, 1);
    *preprocessor = (Preprocessor){invocation,
                                   kin,
                                   stand_ins,
                                   0,
                                   memfd_create("text", MFD_CLOEXEC),
                                   memfd_create("messages", MFD_CLOEXEC),
                                   fs_nanoseconds(now),
                                   {.messages = g_string_new(NULL)}};
    g_autoptr(GPtrArray) argv = text_list_of(text_list_words(kin->reading));
    text_list_extend(argv, text_list_words(macros));
    traits_ask(invocation->line->traits, argv, ASK_PREPROCESS, NULL);
    g_autofree char *search = programs_path_without_shims(invocation->tool);
    g_auto(GStrv) environment = g_environ_setenv(g_get_environ(), "PATH", search, true);
    /* A job's wrapper has added its flags already. */
    if (invocation->mode->has_worker)
        environment = g_environ_setenv(environment, WRAPPER_BARE, "1", true);
    auto_fd int nothing = open("/dev/null", O_RDONLY | O_CLOEXEC);
    if (preprocessor->text >= 0 && preprocessor->messages >= 0)
        g_spawn_async_with_pipes_and_fds(
            NULL, text_list_words(argv), (Words)environment, G_SPAWN_DO_NOT_REAP_CHILD | G_SPAWN_LEAVE_DESCRIPTORS_OPEN,
            stand_ins ? stand_ins_enter : NULL, stand_ins, nothing, preprocessor->text, preprocessor->messages, NULL,
            NULL, 0, &preprocessor->pid, NULL, NULL, NULL, NULL);
    return preprocessor;
}

static bool holds(const char *text, size_t size, const char *word)
{
    return size > 0 && memmem(text, size, word, strlen(word));
}

static bool names_types(const char *text, size_t size)
{
    const char *const word = "__PRETTY_FUNCTION__", *const in_assert = "__extension__ ", *end = text + size;
    for (const char *at = text; (at = memmem(at, (size_t)(end - at), word, strlen(word))); at++)
        if ((size_t)(at - text) < strlen(in_assert) || !g_str_has_prefix(at - strlen(in_assert), in_assert))
            return true;
    return holds(text, size, "FUNCSIG");
}

/* Adds the files that gave tokens to `files`, in order. */
static void digest_text(Preprocessor *preprocessor, const char *text, size_t size, Hasher *hasher, GPtrArray *files)
{
    g_autoptr(GHashTable) known = g_hash_table_new(g_str_hash, g_str_equal);
    g_autofree char *file = NULL;
    for (const char *at = text, *end = text + size, *next; at < end; at = next) {
        bool is_marker = end - at > 2 && at[0] == '#' && at[1] == ' ' && g_ascii_isdigit(at[2]);
        next = memmem(at, (size_t)(end - at), "\n# ", is_marker ? 1 : 3);
        next = next ? next + 1 : end;
        size_t length = (size_t)(next - at);
        if (is_marker) {
            g_autofree char *line = g_strndup(at, length);
            g_autofree char *marked = kin_replace_roots(line, (Words)preprocessor->kin->roots, NULL);
            hasher_add_text(hasher, marked);
            const char *open = strchr(line, '"'), *close = strrchr(line, '"');
            g_free(file);
            file = close > open ? g_strndup(open + 1, (size_t)(close - open - 1)) : NULL;
            continue;
        }
        hasher_add(hasher, at, length);
        strv_each (root, preprocessor->kin->roots)
            preprocessor->found.may_show_paths |= holds(at, length, root);
        size_t blank = 0;
        while (blank < length && g_ascii_isspace(at[blank]))
            blank++;
        if (blank < length && file && !g_hash_table_contains(known, file)) {
            g_hash_table_add(known, file);
            g_ptr_array_add(files, g_steal_pointer(&file));
        }
    }
}

static bool digest_source(const Preprocessor *preprocessor, const char *escaped, bool with_columns, const GRegex *notes,
                          Hasher *hasher)
{
    g_autofree char *path = g_strcompress(escaped);
    /* A change to one of the compiler's own files is never passed over. */
    if (path_any_holds(WORDS("/usr/include", "/usr/lib"), path) || *path == '<')
        return true;
    g_autofree char *real = preprocessor->stand_ins ? fs_real_path(path) : NULL;
    const char *stand_in = real ? g_hash_table_lookup(preprocessor->stand_ins, real) : NULL;
    g_autoptr(GBytes) bytes = fs_read_file(AT_FDCWD, stand_in ? stand_in : path, GIB, NULL);
    size_t size = 0;
    const char *text = bytes ? g_bytes_get_data(bytes, &size) : NULL;
    if (size == 0)
        return false;
    if (with_columns && preprocessor->invocation->line->traits->hashes_sources) {
        hasher_add(hasher, text, size);
    } else if (with_columns) {
        g_autoptr(GString) code = source_text_blank(text, size);
        g_auto(GStrv) lines = g_strsplit(g_strchomp(code->str), "\n", -1);
        for (GStrv line = lines; *line; line++)
            hasher_add_text(hasher, g_strchomp(*line));
    }
    g_autoptr(GMatchInfo) match = NULL;
    int counted = 0, line = 0, start, stop;
    for (g_regex_match_full(notes, text, (gssize)size, 0, 0, &match, NULL); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_match_info_fetch_pos(match, 0, &start, &stop);
        for (; counted < start; counted++)
            line += text[counted] == '\n';
        while (start > 0 && text[start - 1] != '\n')
            start--;
        hasher_add(hasher, &line, sizeof line);
        hasher_add(hasher, text + start, (size_t)(stop - start));
    }
    return true;
}

static void examine(Preprocessor *preprocessor, const char *text, size_t size)
{
    Preprocessed *found = &preprocessor->found;
    bool locates = holds(text, size, "__builtin_source_location");
    found->may_show_paths = locates || holds(text, size, "__builtin_FILE");
    found->may_name_types = names_types(text, size);
    found->assembles_files = source_text_may_embed(text, size);
    g_autoptr(Hasher) hasher = hasher_new();
    g_autoptr(GPtrArray) files = text_list_new();
    digest_text(preprocessor, text, size, hasher, files);
    bool with_columns = preprocessor->invocation->line->marks & MARK_LOCATIONS || locates ||
                        holds(text, size, "__builtin_COLUMN") ||
                        (found->may_name_types && preprocessor->invocation->line->traits->hashes_sources);
    g_autoptr(GRegex) notes =
        g_regex_new("fall\\w*\\W{0,3}thr.*", G_REGEX_RAW | G_REGEX_CASELESS | G_REGEX_OPTIMIZE, 0, NULL);
    found->is_valid = true;
    list_each (const char, file, files)
        found->is_valid &= digest_source(preprocessor, file, with_columns, notes, hasher) || !with_columns;
    found->digest = hasher_finish(hasher);
}

const Preprocessed *preprocessor_finish(Preprocessor *preprocessor)
{
    int status = -1;
    if (preprocessor->pid)
        TEMP_FAILURE_RETRY(waitpid(preprocessor->pid, &status, 0));
    preprocessor->pid = 0;
    g_autoptr(GMappedFile) text = status == 0 ? g_mapped_file_new_from_fd(preprocessor->text, false, NULL) : NULL;
    g_autoptr(GMappedFile) said = text ? g_mapped_file_new_from_fd(preprocessor->messages, false, NULL) : NULL;
    if (said && g_mapped_file_get_length(said) > 0)
        g_string_append_len(preprocessor->found.messages, g_mapped_file_get_contents(said),
                            (gssize)g_mapped_file_get_length(said));
    if (said && g_mapped_file_get_length(text) > 0)
        examine(preprocessor, g_mapped_file_get_contents(text), g_mapped_file_get_length(text));
    return &preprocessor->found;
}

bool preprocessor_left_alone(const Preprocessor *preprocessor, const char *name)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(preprocessor->text, false, NULL);
    size_t size = file ? g_mapped_file_get_length(file) : 0;
    const char *text = size ? g_mapped_file_get_contents(file) : "";
    return (holds(text, size, "\n#define ") || holds(text, size, "\n#undef ")) &&
           !source_text_has_word(text, size, name);
}

bool preprocessor_saw_the_same(const Preprocessor *preprocessor, const Record *record)
{
    array_each (const Seen, seen, record->seen) {
        struct stat status;
        g_autofree char *path = seen_is_input(seen) ? seen_path(seen) : NULL;
        /* Some file systems keep times in steps of two seconds. */
        if (path &&
            (stat(path, &status) < 0 ||
             fs_nanoseconds(status.st_ctim) + (status.st_ctim.tv_nsec ? 0 : 2000000000) >= preprocessor->started_at))
            return false;
    }
    return true;
}

void preprocessor_free(Preprocessor *preprocessor)
{
    if (preprocessor->pid && kill(preprocessor->pid, SIGTERM) == 0)
        waitpid(preprocessor->pid, NULL, 0);
    fd_close(&preprocessor->text);
    fd_close(&preprocessor->messages);
    g_string_free(preprocessor->found.messages, true);
    g_free(preprocessor);
}
