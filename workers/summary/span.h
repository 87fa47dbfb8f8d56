/* Untrusted bytes. No function here reads outside its span: what lies past the end reads as zero, or as empty. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    const uint8_t *data;
    size_t size;
    bool big_endian;
} Span;

/* Empty unless all of it lies within `span`. */
Span span_part(Span span, uint64_t offset, uint64_t size);
Span span_from(Span span, uint64_t offset);
/* Borrows from `file`. Empty where that is NULL. */
Span span_of_file(GMappedFile *file);

uint64_t span_number(Span span, uint64_t offset, unsigned bytes);
bool span_starts_with(Span span, const char *text);

/* The text at `offset`, up to a zero byte or 1024 bytes. The caller owns it. */
char *span_text(Span span, uint64_t offset);
