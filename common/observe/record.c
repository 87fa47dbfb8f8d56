#include "common/observe/record.h"

#include "common/base/bounds.h"
#include "common/base/path.h"

#include <string.h>

#define MAX_RECORD_SIZE (128 * MIB)

/* clang-format off */
const Shape unit_command_shape = SHAPE(UnitCommand, "a unit's command",
    MEMBER(UnitCommand, argv, AS_WORDS, REQUIRED),
    MEMBER(UnitCommand, directory, AS_TEXT, REQUIRED),
    MEMBERS(UnitCommand, AS_MAP, env, links),
    MEMBER(UnitCommand, named, AS_DIGEST),
    {"stdin", offsetof(UnitCommand, input), AS_DIGEST},
    MEMBER(UnitCommand, new_mode, AS_NUMBER),
    MEMBERS(UnitCommand, AS_FLAG, timed, exact, compiler));

const Shape terminal_shape = SHAPE(Terminal, "a terminal",
    {"TERM", offsetof(Terminal, type), AS_TEXT},
    {"COLUMNS", offsetof(Terminal, columns), AS_TEXT});

const Shape unit_toolchain_shape = SHAPE(UnitToolchain, "a toolchain",
    MEMBER(UnitToolchain, target, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, name, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, version, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, identity, AS_TEXT, REQUIRED),
    MEMBER(UnitToolchain, stamp, AS_TEXT));

const Shape output_shape = SHAPE(Output, "an output",
    MEMBER(Output, path, AS_TEXT, REQUIRED),
    MEMBER(Output, sha256, AS_DIGEST, REQUIRED),
    MEMBER(Output, size, AS_NUMBER, REQUIRED),
    MEMBER(Output, link, AS_TEXT),
    MEMBERS(Output, AS_FLAG, executable, private),
    MEMBERS(Output, AS_NUMBER, mode, modified),
    MEMBER(Output, in_place, AS_FLAG),
    MEMBER(Output, same_as, AS_TEXT));

const Shape unit_result_shape = SHAPE(UnitResult, "a unit's result",
    MEMBER(UnitResult, status, AS_NUMBER, REQUIRED),
    MEMBER(UnitResult, microseconds, AS_NUMBER),
    MEMBER(UnitResult, toolchain, AS_STRUCT, REQUIRED, &unit_toolchain_shape),
    MEMBER(UnitResult, terminal, AS_STRUCT, .shape = &terminal_shape),
    {"stdout", offsetof(UnitResult, streams[0]), AS_DIGEST},
    {"stderr", offsetof(UnitResult, streams[1]), AS_DIGEST},
    MEMBER(UnitResult, outputs, AS_LIST, REQUIRED, &output_shape),
    MEMBERS(UnitResult, AS_WORDS, folders, removed),
    MEMBERS(UnitResult, AS_MAP, folder_modes, variables),
    MEMBERS(UnitResult, AS_WORDS, programs, roots, climbed, restated, passes),
    MEMBER(UnitResult, pass_runs, AS_NUMBER),
    MEMBER(UnitResult, uncached, AS_TEXT));

const Shape unit_request_shape = SHAPE(UnitRequest, "a unit",
    MEMBER(UnitRequest, command, AS_STRUCT, REQUIRED, &unit_command_shape),
    {"command", offsetof(UnitRequest, command_as_sent), AS_JSON},
    MEMBERS(UnitRequest, AS_JSON, inputs, times),
    MEMBER(UnitRequest, terminal, AS_STRUCT, .shape = &terminal_shape),
    MEMBER(UnitRequest, utc_offset, AS_NUMBER),
    MEMBER(UnitRequest, roots, AS_WORDS),
    MEMBER(UnitRequest, is_pass, AS_FLAG),
    MEMBER(UnitRequest, variables, AS_MAP),
    MEMBERS(UnitRequest, AS_TEXT, memory, search_path));
/* clang-format on */

GBytes *record_encode(const json_t *command, const UnitResult *result, GArray *seen)
{
    g_autoptr(json_t) json = shape_encode(&unit_result_shape, result);
    g_autofree char *first = json_canonical(command);
    g_autofree char *second = json_canonical(json);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s\n%s\n", first, second);
    observation_encode(seen, text);
    return g_string_free_to_bytes(text);
}

static bool check_paths(const UnitResult *result, GError **error)
{
    bool inside = true;
    list_each (const Output, output, result->outputs)
        inside &= path_is_inside(output->path) && (!output->same_as || path_is_inside(output->same_as));
    strv_each (path, result->folders)
        inside &= path_is_inside(path);
    strv_each (path, result->removed)
        inside &= path_is_inside(path);
    return inside || fail(error, FARM_ERROR_FORBIDDEN, "the farm's result holds a malformed path");
}

static bool parse(Record *record, GError **error)
{
    size_t size;
    const char *data = g_bytes_get_data(record->bytes, &size), *end = data + size;
    const char *first = size ? memchr(data, '\n', size) : NULL;
    const char *second = first ? memchr(first + 1, '\n', (size_t)(end - first - 1)) : NULL;
    if (!second)
        return fail(error, FARM_ERROR_CORRUPT, "a unit's record is cut short");
    record->command = data;
    record->command_length = (size_t)(first - data);
    g_autoptr(json_t) result = json_parse(first + 1, (size_t)(second - first - 1), "a unit's record", error);
    record->result = shape_decode(&unit_result_shape, result, error);
    record->seen = record->result ? observation_decode(second + 1, (size_t)(end - second - 1), error) : NULL;
    return record->seen && check_paths(record->result, error);
}

Record *record_load(Store *store, const Digest *digest, GError **error)
{
    g_autoptr(Record) record = g_new0(Record, 1);
    record->digest = *digest;
    record->bytes = store_read(store, digest, MAX_RECORD_SIZE, error);
    return record->bytes && parse(record, error) ? g_steal_pointer(&record) : NULL;
}

Record *record_make(Store *store, const UnitCommand *command, const UnitResult *result, GArray *seen, GError **error)
{
    g_autoptr(json_t) encoded = shape_encode(&unit_command_shape, command);
    g_autoptr(Record) record = g_new0(Record, 1);
    record->bytes = record_encode(encoded, result, seen);
    return store_put(store, record->bytes, &record->digest, error) && parse(record, error) ? g_steal_pointer(&record)
                                                                                           : NULL;
}

UnitCommand *record_command(const Record *record)
{
    g_autoptr(json_t) command = json_parse(record->command, record->command_length, "a unit's command", NULL);
    return shape_decode(&unit_command_shape, command, NULL);
}

void record_free(Record *record)
{
    g_bytes_unref(record->bytes);
    shape_unref(record->result);
    g_clear_pointer(&record->seen, g_array_unref);
    g_free(record);
}

GPtrArray *record_blobs(const UnitResult *result)
{
    GPtrArray *digests = g_ptr_array_new_null_terminated(1, NULL, true);
    list_each (Output, output, result->outputs)
        if (!output->link)
            g_ptr_array_add(digests, output->sha256.hex);
    for (size_t i = 0; i < G_N_ELEMENTS(result->streams); i++)
        if (*result->streams[i].hex)
            g_ptr_array_add(digests, (char *)result->streams[i].hex);
    return digests;
}

GPtrArray *record_request_blobs(const json_t *request)
{
    const char *given = json_text(json_object_get(request, "command"), "stdin");
    GPtrArray *digests = g_ptr_array_new();
    if (given)
        g_ptr_array_add(digests, (char *)given);
    json_each (input, json_object_get(request, "inputs")) {
        const char *kind = json_string_value(json_array_get(input, 1));
        if (kind && seen_is_read((SeenKind)*kind))
            g_ptr_array_add(digests, (char *)json_string_value(json_array_get(input, 2)));
    }
    return digests;
}

GString *record_signed_text(const char *digest)
{
    return g_string_append(g_string_new("accelfarm unit record "), digest);
}

bool unit_is_callers_compiler(const UnitResult *result)
{
    return text_is_among(result->toolchain->name, WORDS(UNIT_OWN, UNIT_LOCAL)) &&
           g_str_equal(result->toolchain->target, "any");
}

bool unit_command_is_run(const UnitCommand *command)
{
    return command->timed && command->exact && !command->compiler;
}

bool terminal_equal(const Terminal *one, const Terminal *other)
{
    return one && other ? g_strcmp0(one->type, other->type) == 0 && g_strcmp0(one->columns, other->columns) == 0
                        : one == other;
}
