#include "workers/unit/pass_messages.h"

#include <string.h>

#define MARK "accelfarm pass\n"
#define START "\1" MARK
#define END "\2" MARK

void pass_messages_mark(GString *messages)
{
    g_string_append(g_string_prepend(messages, START), END);
}

MessageOrder pass_messages_unmark(GString *stream, unsigned count)
{
    g_autoptr(GString) plain = g_string_new(NULL);
    const char *at = stream->str;
    size_t usual = 0;
    for (unsigned i = 0; i < count; i++) {
        const char *end = g_str_has_prefix(at, START) ? strstr(at += strlen(START), END) : NULL;
        size_t size = end ? (size_t)(end - at) : 0;
        if (!end || (size > 0 && usual > 0 && (size != usual || memcmp(at, plain->str, size) != 0)))
            return MESSAGES_IN_DOUBT;
        usual = MAX(usual, size);
        g_string_append_len(plain, at, (gssize)size);
        at = end + strlen(END);
    }
    size_t rest = stream->len - (size_t)(at - stream->str);
    g_string_append_len(plain, at, (gssize)rest);
    if (memmem(plain->str, plain->len, MARK, strlen(MARK)))
        return MESSAGES_IN_DOUBT;
    g_string_append_len(g_string_truncate(stream, 0), plain->str, (gssize)plain->len);
    return rest > 0 ? MESSAGES_AND_LATER : usual > 0 ? MESSAGES_OF_PASSES : MESSAGES_NONE;
}
