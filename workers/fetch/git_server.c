#include "workers/fetch/git_server.h"

#include <string.h>

#define SERVICE "git-upload-pack"
#define FLUSH "0000"
#define LENGTH_DIGITS 4
/* A clone of one tag wants it and its commit. More tips than this come faster in one whole fetch. */
#define MAX_SHALLOW_WANTS 4

#define ABILITIES_OF_VERSION_0                                                                                         \
    "multi_ack_detailed no-done thin-pack side-band-64k ofs-delta shallow deepen-since deepen-not deepen-relative "    \
    "no-progress include-tag allow-tip-sha1-in-want allow-reachable-sha1-in-want"

/* Where a reply goes. Over HTTP, its head is sent with its first bytes. */
typedef struct {
    Stream *stream;
    const char *media_type; /* NULL once there is no head to send */
    const char *agent;      /* of the request */
} Reply;

static bool send_bytes(const void *data, size_t size, void *context, GError **error)
{
    Reply *reply = context;
    const char *media_type = g_steal_pointer(&reply->media_type);
    return ((!media_type || http_send_head(reply->stream, "200 OK", media_type, -1)) &&
            stream_write(reply->stream, data, size)) ||
           fail(error, FARM_ERROR_CANCELLED, "git has hung up");
}

static bool send_list(Reply *reply, GString *packets)
{
    g_string_append(packets, FLUSH);
    return send_bytes(packets->str, packets->len, reply, NULL);
}

static void add_packet(GString *packets, const char *text, size_t size)
{
    g_string_append_printf(packets, "%04zx", size + LENGTH_DIGITS + 1);
    g_string_append_c(g_string_append_len(packets, text, (gssize)size), '\n');
}

static G_GNUC_PRINTF(2, 3) void add_line(GString *packets, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    add_packet(packets, text, strlen(text));
}

static bool send_error(Reply *reply, const char *message)
{
    g_autoptr(GString) packets = g_string_new(NULL);
    add_line(packets, "ERR accelfarm: %.8000s", message);
    send_bytes(packets->str, packets->len, reply, NULL);
    return false;
}

/* With its own digits; 0 to 3 stand for marks. -1 for anything but four digits. */
static int packet_length(const char *start)
{
    uint8_t bytes[2];
    g_autofree char *digits = g_strndup(start, LENGTH_DIGITS);
    return text_unhex(digits, bytes, sizeof bytes) ? bytes[0] << 8 | bytes[1] : -1;
}

/* A text list, or NULL. */
static GPtrArray *split_packets(const GString *request)
{
    g_autoptr(GPtrArray) lines = text_list_new();
    for (size_t at = 0, size; at < request->len; at += size) {
        int length = packet_length(request->str + at);
        size = (size_t)MAX(length, LENGTH_DIGITS);
        if (length < 0 || size > request->len - at)
            return NULL;
        g_ptr_array_add(lines, g_strchomp(g_strndup(request->str + at + LENGTH_DIGITS, size - LENGTH_DIGITS)));
    }
    return strlen(request->str) == request->len ? g_steal_pointer(&lines) : NULL;
}

/* What follows `keyword` in the lines that start with it, up to a space. A text list. */
static GPtrArray *values_of(const GPtrArray *lines, const char *keyword)
{
    GPtrArray *values = text_list_new();
    list_each (const char, line, lines)
        if (g_str_has_prefix(line, keyword))
            g_ptr_array_add(values, g_strndup(line + strlen(keyword), strcspn(line + strlen(keyword), " ")));
    return values;
}

/* Sorted, so that HEAD comes first and each tag just before its commit. They are borrowed. */
static GPtrArray *names_of(const json_t *refs)
{
    g_autoptr(GPtrArray) plain = g_ptr_array_new();
    json_each_member (name, refs)
        if (!g_str_has_suffix(name, PEELED))
            g_ptr_array_add(plain, (char *)name);
    return text_sorted((Words)plain->pdata, plain->len);
}

static const char *peeled_id(const json_t *refs, const char *name)
{
    g_autofree char *peeled = g_strconcat(name, PEELED, NULL);
    return json_text(refs, peeled);
}

static bool advertise_version_2(Reply *reply)
{
    g_autoptr(GString) packets = g_string_new(NULL);
    strv_each (line, WORDS("version 2", "ls-refs", "fetch=shallow"))
        add_line(packets, "%s", line);
    return send_list(reply, packets);
}

static bool advertise_version_0(Reply *reply, const Lookup *lookup)
{
    g_autoptr(json_t) refs = ledger_show_refs(lookup, WORDS(""), NULL);
    g_autoptr(GPtrArray) names = names_of(refs);
    g_autoptr(GString) packets = g_string_new(NULL);
    add_line(packets, "# service=" SERVICE);
    g_string_append(packets, FLUSH);
    list_each (const char, name, names) {
        g_autoptr(GString) line = g_string_new(NULL);
        g_string_printf(line, "%s %s", json_text(refs, name), name);
        if (name_index == 0)
            g_string_append(g_string_append_c(line, '\0'), ABILITIES_OF_VERSION_0);
        if (g_str_equal(name, "HEAD") && lookup->answer->head)
            g_string_append_printf(line, " symref=HEAD:%s", lookup->answer->head);
        add_packet(packets, line->str, line->len);
        if (peeled_id(refs, name))
            add_line(packets, "%s %s" PEELED, peeled_id(refs, name), name);
    }
    return send_list(reply, packets);
}

/* The one branch or tag that git_wrapper.sh has seen this repository to be cloned for, or NULL. */
static char *find_tip(const char *agent, const char *repository)
{
    g_auto(GStrv) words = g_strsplit(agent, " ", 4);
    bool names_it = g_strv_length(words) == 4 && g_str_equal(words[1], "tip") && g_str_equal(words[3], repository);
    return names_it ? g_strdup(words[2]) : NULL;
}

static bool list_refs(Reply *reply, const Lookup *lookup, const GPtrArray *lines)
{
    g_autoptr(GPtrArray) prefixes = values_of(lines, "ref-prefix ");
    g_autofree char *tip = find_tip(reply->agent, lookup->answer->git);
    g_autoptr(json_t) refs =
        tip ? ledger_show_refs(lookup, WORDS(NULL), WORDS(tip))
            : ledger_show_refs(lookup, prefixes->len ? text_list_words(prefixes) : WORDS(""), NULL);
    g_autoptr(GPtrArray) names = names_of(refs);
    g_autoptr(GString) packets = g_string_new(NULL);
    bool peels = text_is_among("peel", text_list_words(lines)),
         follows = text_is_among("symrefs", text_list_words(lines));
    list_each (const char, name, names) {
        const char *target = follows && g_str_equal(name, "HEAD") ? lookup->answer->head : NULL;
        const char *peeled = peels ? peeled_id(refs, name) : NULL;
        add_line(packets, "%s %s%s%s%s%s", json_text(refs, name), name, target ? " symref-target:" : "",
                 target ? target : "", peeled ? " peeled:" : "", peeled ? peeled : "");
    }
    return send_list(reply, packets);
}

static bool send_pack(Reply *reply, const Lookup *lookup, const GString *request, const GPtrArray *lines, int version)
{
    g_autoptr(GPtrArray) wants = values_of(lines, "want ");
    list_each (const char, id, wants)
        if (!fetch_is_id(id))
            return send_error(reply, "git wants something that is no commit id");
    /* Before a large request, git sends an empty one to see whether it needs a password. */
    if (wants->len == 0)
        return send_bytes("", 0, reply, NULL);
    bool is_shallow = wants->len <= MAX_SHALLOW_WANTS && text_is_among("deepen 1", text_list_words(lines)) &&
                      !strstr(request->str, "deepen-relative\n");
    g_autoptr(GError) error = NULL;
    return ledger_fetch_pack(lookup, &(PackRequest){NULL, request->str, version, (GStrv)wants->pdata, !is_shallow},
                             &(ApiCall){.sink = send_bytes, reply}, &error) ||
           send_error(reply, error->message);
}

static bool serve_request(Reply *reply, const Lookup *lookup, const GString *request, int version)
{
    g_autoptr(GPtrArray) lines = request ? split_packets(request) : NULL;
    if (!lines)
        return send_error(reply, "the request is not in git's protocol, or larger than 16 MiB");
    return text_is_among("command=ls-refs", text_list_words(lines)) ? list_refs(reply, lookup, lines)
                                                                    : send_pack(reply, lookup, request, lines, version);
}

char *git_server_repository(const HttpRequest *request, const char *url)
{
    const char *end = g_str_equal(request->method, "POST") ? "/" SERVICE : "/info/refs?service=" SERVICE;
    return g_str_has_suffix(url, end) ? g_strndup(url, strlen(url) - strlen(end)) : NULL;
}

void git_server_answer(Stream *stream, const HttpRequest *request, const Lookup *lookup)
{
    int version = strstr(http_header(request, "Git-Protocol"), "version=2") ? 2 : 0;
    if (g_str_equal(request->method, "POST")) {
        g_autoptr(GString) body = http_read_body(stream, request);
        serve_request(&(Reply){stream, "application/x-" SERVICE "-result", http_header(request, "User-Agent")}, lookup,
                      body, version);
        return;
    }
    Reply reply = {stream, "application/x-" SERVICE "-advertisement"};
    if (version == 2)
        advertise_version_2(&reply);
    else
        advertise_version_0(&reply, lookup);
}

/* The packets up to a flush. NULL at the end, for which git sends the flush alone. */
static GString *read_request(Stream *stream)
{
    g_autoptr(GString) request = g_string_new(NULL);
    while (request->len < MAX_REQUEST_BODY && stream_read(stream, request, LENGTH_DIGITS)) {
        int length = packet_length(request->str + request->len - LENGTH_DIGITS);
        if (length == 0)
            return request->len > LENGTH_DIGITS ? g_steal_pointer(&request) : NULL;
        if (length < 0 || !stream_read(stream, request, (size_t)MAX(length - LENGTH_DIGITS, 0)))
            break;
    }
    return NULL;
}

void git_server_converse(Stream *stream, const HttpRequest *request, Ledger *ledger, Api *api)
{
    const char *address = http_header(request, "Address");
    Reply reply = {stream, NULL, http_header(request, "User-Agent")};
    g_auto(Lookup) lookup = {0};
    g_autoptr(GError) error = NULL;
    bool open = ledger_look_up(ledger, api, &(Fetch){.git = (char *)address}, &lookup, &error)
                    ? advertise_version_2(&reply)
                    : send_error(&reply, error->message);
    while (open) {
        g_autoptr(GString) packets = read_request(stream);
        open = packets && serve_request(&reply, &lookup, packets, 2);
    }
}
