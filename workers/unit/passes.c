#include "workers/unit/passes.h"

#include "common/base/bounds.h"
#include "common/base/fs.h"
#include "common/base/path.h"
#include "common/compilers/command_line.h"
#include "common/compilers/file_kind.h"
#include "common/net/acceptor.h"
#include "common/net/wire.h"
#include "workers/sandbox/entry.h"
#include "workers/unit/pass_messages.h"

#include <stdatomic.h>
#include <string.h>
#include <unistd.h>

#define MAX_AT_ONCE 32
#define MAX_CALL_SIZE (4 * MIB)
/* The farm may be restarting. A lease that is lost meanwhile ends the wait. */
#define PATIENCE_SECONDS 900

struct Passes {
    PassDriver driver;
    const Traits *traits;
    GPtrArray *programs; /* their paths */
    bool fans_out;
    bool compiles_one_file;
    atomic_uint marked;
    Acceptor *acceptor;
    atomic_bool has_failed;
};

static GPtrArray *find_programs(const Task *task, const Traits *traits, const UnitFs *fs)
{
    GPtrArray *programs = text_list_new();
    strv_each (part, task->toolchain->part_paths) {
        char *real = text_is_among(path_name(part), traits->passes) ? unit_fs_real_path(fs, part) : NULL;
        if (real && unit_fs_shows(fs, real) && !unit_fs_input(fs, real))
            text_list_add_once(programs, real);
        g_free(real);
    }
    list_each (const Node, node, unit_fs_inputs(fs))
        if (!node->callers && node->kind == SEEN_READ_PROGRAM && text_is_among(path_name(node->path), traits->passes))
            text_list_add_once(programs, node->path);
    return programs;
}

static bool has_several_gpus(const CommandLine *line)
{
    const char *first = NULL;
    list_each (const Argument, argument, line->arguments) {
        if (!(argument->means & MEANS_GPU_ARCH))
            continue;
        first = first ? first : argument->text;
        if (g_str_has_prefix(first, "all") || strncmp(first, argument->text, strcspn(first, ",")) != 0)
            return true;
    }
    return false;
}

static bool compiles_one_file(const CommandLine *line)
{
    unsigned operands = 0;
    list_each (const Argument, argument, line->arguments)
        operands += argument->is_operand && file_is_input(argument->text);
    return operands == 1 && line->means & MEANS_NO_LINK && !(line->means & MEANS_RESPONSE_FILE);
}

/* Where the caller gets the temporary files, they have to be the compiler's very own. */
static bool keeps_files(const CommandLine *line)
{
    const char *folder = command_line_value(line, MEANS_SIDE_OUTPUT);
    return line->means & MEANS_KEEP && !(folder && path_below(folder, UNIT_TMP));
}

Passes *passes_new(const Task *task, const UnitRequest *request, const UnitFs *fs)
{
    const UnitCommand *command = request->command;
    const Traits *traits = traits_of(*command->argv);
    if (!traits->passes || request->is_pass || unit_command_is_run(command) || *command->input.hex)
        return NULL;
    g_autoptr(CommandLine) line = command_line_parse(traits, (Words)command->argv + 1, command->env, false);
    g_autoptr(GPtrArray) programs = find_programs(task, traits, fs);
    bool links_kernels = line->means & MEANS_SLOW_LINK && !(line->means & MEANS_NO_LINK);
    /* With code for one GPU as its output, a pass writes that itself. */
    Meaning has_none = MEANS_PREPROCESS | MEANS_LISTS_ONLY | MEANS_QUESTION | MEANS_ONE_GPU;
    if (programs->len == 0 || keeps_files(line) || line->means & has_none)
        return NULL;
    Passes *passes = g_new(Passes, 1);
    *passes = (Passes){{task, request, line->marks & MARK_OPAQUE, .records = shape_map_new()},
                       traits,
                       g_steal_pointer(&programs),
                       links_kernels || has_several_gpus(line),
                       compiles_one_file(line)};
    g_mutex_init(&passes->driver.lock);
    return passes;
}

void passes_free(Passes *passes)
{
    g_clear_pointer(&passes->acceptor, acceptor_stop);
    g_hash_table_unref(passes->driver.records);
    g_mutex_clear(&passes->driver.lock);
    g_ptr_array_unref(passes->programs);
    g_free(passes);
}

/* See entry.h. The strings are the sandbox's word. */
static bool read_call(const Passes *passes, GPtrArray *words, PassCall *call)
{
    guint64 count;
    if (words->len < 4 || !g_ascii_string_to_unsigned(words->pdata[2], 10, 1, words->len - 3, &count, NULL))
        return false;
    g_ptr_array_insert(words, 3 + (int)count, NULL);
    Words all = (Words)words->pdata;
    *call = (PassCall){all[0], all[1], all + 3, all + 4 + count, 0, {call->streams[0], call->streams[1]}};
    return text_is_among(call->program, text_list_words(passes->programs));
}

static void serve(int socket, const Latch *stop, void *context)
{
    Passes *passes = context;
    g_autoptr(GBytes) sent = fs_read_fd(socket, "a pass", MAX_CALL_SIZE, NULL);
    g_autoptr(GPtrArray) words = text_split_at_nul(sent);
    g_autoptr(GString) out = g_string_new(NULL), err = g_string_new(NULL);
    g_autoptr(Api) api = api_new(passes->driver.task->worker->config, stop);
    g_autoptr(GError) error = NULL;
    api_set_patience(api, PATIENCE_SECONDS);
    PassCall call = {.streams = {out, err}};
    if (passes->has_failed || !read_call(passes, words, &call) || !pass_run(&passes->driver, api, &call, &error)) {
        if (!atomic_exchange(&passes->has_failed, true) && error && !latch_is_set(stop))
            g_message("a compile runs whole: %s", error->message);
        return;
    }
    if (passes->fans_out) {
        pass_messages_mark(err);
        passes->marked++;
    }
    uint64_t printed = out->len;
    g_string_prepend_c(g_string_prepend_len(out, (const char *)&printed, sizeof printed), (char)call.status);
    g_string_append_len(out, err->str, (gssize)err->len);
    fs_write_all(socket, out->str, out->len, "a pass", NULL);
}

GPtrArray *passes_start(Passes *passes, Sandbox *sandbox, UnitFs *fs, Trace *trace, int root, GError **error)
{
    g_autofree char *entry = fs_find_program("accelfarm-entry", error);
    auto_fd int folder = entry ? fs_open_folder(root, path_name(UNIT_TMP), error) : -1;
    auto_fd int socket = folder < 0 ? -1 : wire_listen(folder, path_name(ENTRY_PASS_SOCKET));
    if (folder < 0 || (socket < 0 && !fail_errno(error, "cannot make a socket for passes")) ||
        !sandbox_give(folder, path_name(ENTRY_PASS_SOCKET), error))
        return NULL;
    strv_each (program, passes->programs->pdata)
        sandbox_bind(sandbox, entry, program, false);
    passes->driver.fs = fs;
    passes->driver.trace = trace;
    passes->driver.root = root;
    passes->acceptor = acceptor_start(g_steal_fd(&socket), MAX_AT_ONCE, serve, passes);

    Words argv = (Words)passes->driver.request->command->argv;
    GPtrArray *words = text_list_of(WORDS(*argv));
    if (passes->fans_out)
        traits_ask(passes->traits, words, ASK_THREADS, G_STRINGIFY(MAX_AT_ONCE));
    text_list_extend(words, argv + 1);
    return words;
}

void passes_note(const Access *access, void *context)
{
    PassDriver *driver = &((Passes *)context)->driver;
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&driver->lock);
    trace_note(access, driver->trace);
}

/* After its last pass, a compile of one file has one step at a time, unless it links for each GPU. */
static bool ends_in_order(const Passes *passes)
{
    g_autoptr(GPtrArray) programs = trace_code(passes->driver.trace, false);
    list_each (const Node, program, programs)
        if (text_is_among(path_name(program->path), passes->traits->device_linkers))
            return false;
    return passes->compiles_one_file && passes->marked > 0;
}

/* Side by side, steps go on after one has failed, and their messages pass through a pipe. */
static bool has_printed_in_order(const Passes *passes, int status, GString *const streams[2])
{
    MessageOrder order = streams[0]->len > 0 ? MESSAGES_IN_DOUBT : pass_messages_unmark(streams[1], passes->marked);
    if (order == MESSAGES_NONE || order == MESSAGES_IN_DOUBT || status != 0 || passes->driver.request->terminal)
        return order == MESSAGES_NONE;
    return order == MESSAGES_OF_PASSES || ends_in_order(passes);
}

PassesVerdict passes_finish(Passes *passes, int status, GString *const streams[2])
{
    g_clear_pointer(&passes->acceptor, acceptor_stop);
    bool must_repeat = passes->fans_out && !has_printed_in_order(passes, status, streams);
    passes->fans_out = false;
    return passes->has_failed ? PASSES_WHOLE : must_repeat ? PASSES_AGAIN : PASSES_DONE;
}

void passes_describe(const Passes *passes, UnitResult *result)
{
    g_autoptr(GPtrArray) records = text_list_new();
    map_each (key, record, passes->driver.records)
        g_ptr_array_add(records, g_strdup(record));
    g_ptr_array_sort(records, text_compare);
    result->passes = records->len > 0 ? g_strdupv((GStrv)records->pdata) : NULL;
    result->pass_runs = MIN(passes->driver.runs, records->len);
}
