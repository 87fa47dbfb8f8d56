#include "server/auth/ticket.h"

#include "common/base/text.h"

#include <string.h>

char *ticket_for(const Identity *identity, const char *key_id)
{
    g_autofree char *secret = key_seed_hex(&identity->key), *message = g_strconcat(TICKET_PREFIX, key_id, NULL);
    g_autofree char *mac =
        g_compute_hmac_for_string(G_CHECKSUM_SHA256, (const uint8_t *)secret, strlen(secret), message, -1);
    return g_strdup_printf("%s.%.32s", message, mac);
}

char *ticket_key_id(const Identity *identity, const char *ticket)
{
    const char *start = ticket + strlen(TICKET_PREFIX);
    g_autofree char *id = g_strndup(start, strcspn(start, ".")), *expected = ticket_for(identity, id);
    bool is_ours = strlen(ticket) == strlen(expected) && sodium_memcmp(ticket, expected, strlen(expected)) == 0;
    return is_ours ? g_steal_pointer(&id) : NULL;
}

char *ticket_install_command(const Identity *identity, const Key *key)
{
    g_autofree char *ticket = ticket_for(identity, key->public_key);
    g_autofree char *header = g_strconcat("Authorization: Bearer ", ticket, NULL);
    const char *url = identity->public_url;
    g_autofree char *address = g_strdup_printf("%.*s/v1/%s/", (int)(strlen(url) - g_str_has_suffix(url, "/")), url,
                                               g_str_equal(key->role, "worker") ? "programs" : "client");
    GString *line = g_string_new("mkdir -p ~/.local && curl -fsS");
    /* -k turns off the check by authorities, and leaves that of the pin. */
    if (identity->tls_pin)
        text_append_words(line, WORDS("-k", "--pinnedpubkey", identity->tls_pin));
    text_append_words(line, WORDS("-H", header, address));
    g_string_append(line, "$(uname -m) | tar -xz -C ~/.local --strip-components=1");
    return g_string_free(line, false);
}
