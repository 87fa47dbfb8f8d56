/* HTTP message signatures (RFC 9421) with Ed25519, and content digests (RFC 9530). Any thread may call these. */
#pragma once

#include "common/attest/key.h"
#include "common/content/digest.h"
#include "common/net/field.h"

/* How far a signature's time may lie from the verifier's clock, either way. */
#define SIGNATURE_WINDOW_SECONDS 300

typedef struct {
    const char *method;
    const char *scheme;
    const char *target;  /* path and query, still encoded */
    GHashTable *headers; /* by lower-case name, "host" included; owns its values but not always its keys */
} HttpMessage;

typedef struct {
    PublicKey key;
    char nonce[129];
    int64_t created;
    Digest content; /* empty unless the signature covers one; the caller compares it with the body */
} Signature;

/* Adds the signature's headers to the message, under static names. `content` is NULL where there is no body. */
void signature_sign(HttpMessage *message, const Digest *content, const KeyPair *key, int64_t now);

/* Checks that the message is signed by the key that it names, recently, over all that matters.
 * Whether that key is welcome and the nonce is new is left to the caller. */
bool signature_verify(const HttpMessage *message, bool has_body, int64_t now, Signature *signature, GError **error);

/* The text that is signed, for one member of Signature-Input. The caller owns it. */
GString *signature_base(const HttpMessage *message, const Field *input, GError **error);
