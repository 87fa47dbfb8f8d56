/* DSSE envelopes around in-toto statements, signed with Ed25519. The caller owns what is returned. */
#pragma once

#include "common/attest/key.h"
#include "common/base/json.h"

json_t *dsse_seal(const json_t *statement, const KeyPair *key);

/* The statement, if `key` signed it. With no key it is unchecked, and only good for finding what to check. */
json_t *dsse_open(const json_t *envelope, const PublicKey *key, GError **error);
