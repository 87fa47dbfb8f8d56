/* What a job may get of a record whose macros were not its own. */
#include "common/base/bounds.h"
#include "common/compilers/file_kind.h"
#include "common/compilers/macros.h"
#include "common/compilers/source_text.h"
#include "workers/unit/gateway_state.h"

#include <string.h>

#define MAX_HEADER_SIZE MIB
#define MAX_RESTATED 16

static bool inputs_mention(const Gateway *gateway, Api *api, const GArray *entries, Words names)
{
    if (!*names)
        return false;
    const Worker *worker = gateway->task->worker;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    g_autoptr(GPtrArray) digests = text_list_new();
    array_each (const Seen, seen, entries)
        if (seen_is_input(seen))
            g_ptr_array_add(digests, g_strndup(seen->value, DIGEST_LENGTH));
    bool may = !blob_cache_fetch(worker->blobs, api, digests, NULL);
    list_each (const char, hex, digests) {
        Digest digest;
        g_autoptr(GBytes) text =
            !may && digest_parse(hex, &digest) ? store_read(worker->store, &digest, GIB, NULL) : NULL;
        may = !text;
        strv_each (name, names)
            may = may || source_text_has_word(g_bytes_get_data(text, NULL), g_bytes_get_size(text), name);
    }
    return may;
}

/* A macro of another job's may be a secret. This job learns neither its value nor a result that may hold it. `own` has
 * a token for each of the job's macros, and its kin says that the commands differ in nothing else. */
static Record *redact(const Gateway *gateway, Api *api, const Record *record, const char *own)
{
    g_autoptr(UnitCommand) command = record_command(record);
    if (!command || !*command->argv || *record->result->streams[0].hex)
        return NULL;
    g_autoptr(GPtrArray) macros = text_list_new(), unknown = text_list_new(),
                         words = macros_split(traits_of(*command->argv), (Words)command->argv, macros);
    list_each (const char, macro, macros) {
        g_autofree char *token = macros_token(macro), *name = macros_name(macro);
        bool is_known = false;
        for (const char *at = own; strspn(at, "0123456789abcdef") >= MACROS_TOKEN_LENGTH; at += MACROS_TOKEN_LENGTH)
            is_known |= g_str_has_prefix(at, token);
        if (!is_known)
            text_list_add_once(unknown, name);
        g_ptr_array_add(words, is_known || macro[1] == 'U' ? g_strdup(macro)
                                                           : g_strconcat("-D", name, "=" MACROS_POISON, NULL));
    }
    if (inputs_mention(gateway, api, record->seen, text_list_words(unknown)))
        return NULL;
    g_strfreev(command->argv);
    command->argv = g_strdupv((GStrv)words->pdata);
    return record_make(gateway->task->worker->store, command, record->result, record->seen, NULL);
}

static const char *text_in(GBytes *bytes)
{
    const char *text = bytes ? g_bytes_get_data(bytes, NULL) : NULL;
    return text && strlen(text) == g_bytes_get_size(bytes) ? text : NULL;
}

/* Gives the digest of the job's version of a header, which the caller owns, if only macros' values differ. */
static char *compare_header(const Gateway *gateway, Api *api, const Seen *seen, GPtrArray *names, GString *rest)
{
    const Worker *worker = gateway->task->worker;
    g_autoptr(BlobHold) hold = blob_cache_hold(worker->blobs);
    g_autoptr(GPtrArray) digests = text_list_of(WORDS(seen->value));
    Digest digest;
    g_autoptr(GBytes) now = file_is_header(seen->name) && digest_parse(seen->value, &digest)
                                ? job_blobs_read(gateway->blobs, seen, MAX_HEADER_SIZE)
                                : NULL;
    g_autoptr(GBytes) then = text_in(now) && blob_cache_fetch(worker->blobs, api, digests, NULL)
                                 ? store_read(worker->store, &digest, MAX_HEADER_SIZE, NULL)
                                 : NULL;
    return text_in(then) && macros_compare_headers(text_in(then), text_in(now), names, rest)
               ? g_strdup(digest_of(text_in(now), g_bytes_get_size(now)).hex)
               : NULL;
}

/* The record as if its run had read the job's headers. The launcher has yet to prove that it could have. */
static Record *restate(const Gateway *gateway, Api *api, const Record *record)
{
    g_autoptr(GArray) entries = g_array_copy(record->seen), others = g_array_new(false, false, sizeof(Seen));
    g_autoptr(GPtrArray) names = text_list_new(), digests = text_list_new();
    g_autoptr(GString) rest = g_string_new(NULL);
    array_each (Seen, seen, entries) {
        Digest digest;
        g_strlcpy(digest.hex, seen->value, sizeof digest.hex);
        if (!seen_is_input(seen) || job_blobs_show(gateway->blobs, seen, digest.hex)) {
            g_array_append_vals(others, seen, 1);
            continue;
        }
        g_ptr_array_add(digests, compare_header(gateway, api, seen, names, rest));
        seen->value = digests->pdata[digests->len - 1];
        if (!seen->value || names->len > MAX_RESTATED)
            return NULL;
    }
    /* These would take a header for data. */
    if (names->len > 0 && inputs_mention(gateway, api, record->seen, WORDS("embed", "incbin")))
        return NULL;
    list_each (const char, name, names)
        if (source_text_has_word(rest->str, rest->len, name))
            return NULL;
    if (inputs_mention(gateway, api, others, text_list_words(names)))
        return NULL;
    g_autoptr(json_t) copy = shape_encode(&unit_result_shape, record->result);
    g_autoptr(UnitResult) result = shape_decode(&unit_result_shape, copy, NULL);
    g_autoptr(UnitCommand) command = record_command(record);
    g_strfreev(result->restated);
    result->restated = names->len > 0 ? g_strdupv((GStrv)names->pdata) : NULL;
    return command ? record_make(gateway->task->worker->store, command, result, entries, NULL) : NULL;
}

Record *gateway_disguise(const Gateway *gateway, Api *api, const Record *record, const char *own)
{
    g_autoptr(Record) restated = restate(gateway, api, record);
    return restated && job_blobs_cover(gateway->blobs, restated) ? redact(gateway, api, restated, own) : NULL;
}
