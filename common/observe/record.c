#include "common/observe/record.h"

#include "common/base/bounds.h"
#include "common/project/artifact.h"

#include <string.h>

#define MAX_RECORD_SIZE (128 * MIB)

GBytes *record_encode(const json_t *command, const json_t *result, GArray *seen)
{
    g_autofree char *first = json_canonical(command);
    g_autofree char *second = json_canonical(result);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%s\n%s\n", first, second);
    observation_encode(seen, text);
    return g_string_free_to_bytes(text);
}

static bool check_result(const json_t *result, GError **error)
{
    Digest digest;
    strv_each (stream, WORDS("stdout", "stderr"))
        if (json_object_get(result, stream) && !json_digest(result, stream, &digest, error))
            return false;
    return artifacts_check(json_object_get(result, "outputs"), error);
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
    record->result = json_parse(first + 1, (size_t)(second - first - 1), "a unit's record", error);
    record->seen = record->result ? observation_decode(second + 1, (size_t)(end - second - 1), error) : NULL;
    return record->seen && check_result(record->result, error);
}

Record *record_load(Store *store, const Digest *digest, GError **error)
{
    g_autoptr(Record) record = g_new0(Record, 1);
    record->digest = *digest;
    record->bytes = store_read(store, digest, MAX_RECORD_SIZE, error);
    return record->bytes && parse(record, error) ? g_steal_pointer(&record) : NULL;
}

json_t *record_command(const Record *record)
{
    return json_parse(record->command, record->command_length, "a unit's command", NULL);
}

void record_free(Record *record)
{
    g_bytes_unref(record->bytes);
    json_decref(record->result);
    g_clear_pointer(&record->seen, g_array_unref);
    g_free(record);
}

GPtrArray *record_blobs(const json_t *result)
{
    GPtrArray *digests = artifacts_digests(json_object_get(result, "outputs"));
    strv_each (stream, WORDS("stdout", "stderr"))
        if (json_text(result, stream))
            g_ptr_array_add(digests, (char *)json_text(result, stream));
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

bool record_command_is_run(const json_t *command)
{
    return json_flag(command, "timed") && json_flag(command, "exact") && !json_flag(command, "compiler");
}
