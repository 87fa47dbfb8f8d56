#include "server/ci_cache/bazel.h"

#include "common/base/fs.h"

typedef enum {
    MESSAGE_RESULT,
    MESSAGE_FILE, /* OutputFile and FileNode agree on where the digest is */
    MESSAGE_OUTPUT_FOLDER,
    MESSAGE_TREE,
    MESSAGE_FOLDER,
    MESSAGE_DIGEST,
    MESSAGE_TREE_DIGEST,
    MESSAGE_HASH,
    MESSAGE_TREE_HASH,
} Message;

/* The fields of the Remote Execution API's messages that lead to a blob. */
static const struct {
    Message outer;
    unsigned field;
    Message inner;
} paths[] = {
    {MESSAGE_RESULT, 2, MESSAGE_FILE},           {MESSAGE_RESULT, 3, MESSAGE_OUTPUT_FOLDER},
    {MESSAGE_RESULT, 6, MESSAGE_DIGEST},         {MESSAGE_RESULT, 8, MESSAGE_DIGEST},
    {MESSAGE_FILE, 2, MESSAGE_DIGEST},           {MESSAGE_OUTPUT_FOLDER, 3, MESSAGE_TREE_DIGEST},
    {MESSAGE_TREE, 1, MESSAGE_FOLDER},           {MESSAGE_TREE, 2, MESSAGE_FOLDER},
    {MESSAGE_FOLDER, 1, MESSAGE_FILE},           {MESSAGE_DIGEST, 1, MESSAGE_HASH},
    {MESSAGE_TREE_DIGEST, 1, MESSAGE_TREE_HASH},
};

enum {
    WIRE_VARINT = 0,
    WIRE_FIXED64 = 1,
    WIRE_BYTES = 2,
    WIRE_FIXED32 = 5,
};

typedef struct {
    const uint8_t *at;
    size_t left;
} Span;

typedef struct {
    const Shelf *shelf;
    bool whole;
    GError *error;
} Walk;

static bool take_varint(Span *span, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && span->left > 0; shift += 7) {
        uint8_t byte = *span->at++;
        span->left--;
        *value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool take_field(Span *span, uint64_t *tag, Span *contents)
{
    uint64_t size = 0, number;
    if (!take_varint(span, tag))
        return false;
    unsigned wire = *tag & 7;
    if (wire == WIRE_FIXED64 || wire == WIRE_FIXED32)
        size = wire == WIRE_FIXED64 ? 8 : 4;
    else if ((wire != WIRE_VARINT && wire != WIRE_BYTES) || !take_varint(span, wire == WIRE_BYTES ? &size : &number))
        return false;
    if (size > span->left)
        return false;
    *contents = (Span){span->at, size};
    *span = (Span){span->at + size, span->left - size};
    return true;
}

static void walk_file(Walk *walk, Message message, int fd);

static void visit_blob(Walk *walk, Span hash, bool is_tree)
{
    g_autofree char *hex = g_strndup((const char *)hash.at, MIN(hash.left, DIGEST_LENGTH + 1));
    Digest digest, empty = digest_of("", 0);
    /* Bazel neither uploads nor asks for the empty blob. */
    if (!digest_parse(hex, &digest) || digest_equal(&digest, &empty))
        return;
    g_autofree char *key = g_strconcat("cas/", hex, NULL);
    if (!is_tree) {
        entries_has(walk->shelf, key, &walk->whole, &walk->error);
        return;
    }
    int64_t size;
    auto_fd int tree = entries_open(walk->shelf, key, NULL, &size, NULL);
    walk->whole = tree >= 0;
    if (walk->whole)
        walk_file(walk, MESSAGE_TREE, tree);
}

static void walk_message(Walk *walk, Message message, Span span)
{
    if (message == MESSAGE_HASH || message == MESSAGE_TREE_HASH) {
        visit_blob(walk, span, message == MESSAGE_TREE_HASH);
        return;
    }
    uint64_t tag;
    Span contents;
    while (walk->whole && !walk->error && take_field(&span, &tag, &contents))
        for (size_t i = 0; i < G_N_ELEMENTS(paths); i++)
            if (paths[i].outer == message && tag == (paths[i].field << 3 | WIRE_BYTES))
                walk_message(walk, paths[i].inner, contents);
}

static void walk_file(Walk *walk, Message message, int fd)
{
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, &walk->error);
    if (file)
        walk_message(walk, message,
                     (Span){(const uint8_t *)g_mapped_file_get_contents(file), g_mapped_file_get_length(file)});
}

bool bazel_check_result(const Shelf *shelf, int fd, bool *whole, GError **error)
{
    Walk walk = {shelf, true};
    walk_file(&walk, MESSAGE_RESULT, fd);
    *whole = walk.whole;
    return !walk.error || fail_with(error, &walk.error);
}
