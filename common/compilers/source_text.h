/* What can be told from the text of a C or C++ file without preprocessing it. Any thread may call these. */
#pragma once

#include "common/base/text.h"

/* Whether its name says that it has C's comments and literals. */
bool source_text_is_c(const char *path);

/* The text with a space for each byte of a comment but its line breaks. The caller owns it. */
GString *source_text_blank(const char *text, size_t size);

/* Whether a text has changed only in comments that move no token, and gained nothing that a compiler warns of. False in
 * doubt. */
bool source_text_is_same_code(GBytes *then, GBytes *now);

/* Whether it may have the preprocessor or the assembler take in a file as data. */
bool source_text_may_embed(const char *text, size_t size);

/* The code that no directive can leave out, with no comments and no white space. The caller owns it. */
GString *source_text_certain(const char *text, size_t size);

/* Whether the text holds `name` as a whole word. */
bool source_text_has_word(const char *text, size_t size, const char *name);

/* Whether the start of a file shows it to be no text. */
bool source_text_is_binary(const char *text, size_t size);
