/* Secrets for clients that cannot sign. The farm keeps only their digests. The caller owns each result. */
#pragma once

char *token_generate(void);

/* What stands for a token in db/keys.h, in place of a public key. */
char *token_id(const char *token);

/* The token in an Authorization header, as Bearer or as Basic's password; or NULL. */
char *token_from_header(const char *authorization);
