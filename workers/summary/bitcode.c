/* LLVM bitcode, which is what clang's -flto puts in an object. Its table of symbols names the target's triple. */
#include "workers/summary/findings.h"

#include <string.h>

#define BITCODE_MAGIC "BC\xc0\xde"
#define BLOCK_HEADER 8
#define STRING_BLOCK 23
#define SYMBOL_BLOCK 25
/* In the table of symbols: the triple's offset among the strings, and then its length. */
#define TRIPLE_AT 44

/* Where a triple's first part is not the name that elf.c gives. */
static const char *const machines[][2] = {
    {"x86_64", "x86-64"},     {"i686", "i386"},    {"powerpc64", "ppc64"},
    {"powerpc64le", "ppc64"}, {"nvptx64", "cuda"}, {"amdgcn", "amdgpu"},
};

/* Such a block has 24 bits that announce one blob, its length in groups of 6 bits, and the blob at the next word. */
static Span blob_of(Span block)
{
    bool has_more_groups = span_number(block, 0, 4) >> (24 + 5) & 1;
    return span_from(block, has_more_groups ? 8 : 4);
}

void findings_read_bitcode(Findings *findings, Span file)
{
    if (!span_starts_with(file, BITCODE_MAGIC))
        return;
    Span strings = span_part(file, 0, 0), symbols = strings;
    for (Span rest = span_from(file, strlen(BITCODE_MAGIC)); rest.size > 0 && findings_spend(findings, BLOCK_HEADER);) {
        uint64_t id = span_number(rest, 0, 4) >> 2 & 0xff;
        Span block = span_part(rest, BLOCK_HEADER, 4 * span_number(rest, 4, 4));
        strings = id == STRING_BLOCK ? blob_of(block) : strings;
        symbols = id == SYMBOL_BLOCK ? blob_of(block) : symbols;
        rest = span_from(rest, BLOCK_HEADER + block.size);
    }
    g_autofree char *triple =
        span_text(span_part(strings, span_number(symbols, TRIPLE_AT, 4), span_number(symbols, TRIPLE_AT + 4, 4)), 0);
    triple[MIN(32, strspn(triple, G_CSET_a_2_z G_CSET_DIGITS "_"))] = '\0';
    const char *machine = triple;
    for (size_t i = 0; i < G_N_ELEMENTS(machines); i++)
        machine = g_str_equal(triple, machines[i][0]) ? machines[i][1] : machine;
    findings_add(findings->machines, machine);
}
