/* NVIDIA's fat binaries and PTX, and SPIR-V. */
#include "workers/summary/findings.h"

#include "common/base/bounds.h"

#include <elf.h>
#include <lz4.h>
#include <string.h>
#include <zstd.h>

#define FATBIN_MAGIC 0xba55ed50
#define MAX_UNPACKED (512 * MIB)
#define SPIRV_MAGIC 0x07230203
#define SPIRV_HEADER 20
#define SPIRV_ENTRY_POINT 15

/* Offsets in the header of a fat binary's entry, and then its flags. */
enum {
    ENTRY_KIND = 0,
    ENTRY_HEADER_SIZE = 4,
    ENTRY_SIZE = 8,
    ENTRY_PACKED_SIZE = 16,
    ENTRY_ARCH = 28,
    ENTRY_FLAGS = 40,
    ENTRY_UNPACKED_SIZE = 56,
};
enum {
    FLAG_LZ4 = 0x2000,
    FLAG_ZSTD = 0x8000,
    FLAG_ONE_ARCH = 0x100000,
    FLAG_ONE_FAMILY = 0x200000,
};
enum {
    KIND_PTX = 1,
    KIND_ELF = 2,
};

static void read_code(Findings *findings, Span header, Span code)
{
    uint64_t flags = span_number(header, ENTRY_FLAGS, 8), size = span_number(header, ENTRY_UNPACKED_SIZE, 8);
    g_autofree uint8_t *unpacked = NULL;
    if (flags & (FLAG_LZ4 | FLAG_ZSTD)) {
        Span packed = span_part(code, 0, span_number(header, ENTRY_PACKED_SIZE, 4));
        if (size == 0 || size > MAX_UNPACKED || packed.size > MAX_UNPACKED || !findings_spend(findings, size))
            return;
        unpacked = g_malloc(size);
        size_t got = flags & FLAG_ZSTD ? ZSTD_decompress(unpacked, size, packed.data, packed.size)
                                       : (size_t)LZ4_decompress_safe((const char *)packed.data, (char *)unpacked,
                                                                     (int)packed.size, (int)size);
        code = span_part((Span){unpacked, size}, 0, got);
    }
    if (span_number(header, ENTRY_KIND, 2) == KIND_PTX)
        findings_read_ptx(findings, code);
    /* Only a GPU's ELF, which cannot hold another fat binary. */
    else if (span_number(code, offsetof(Elf64_Ehdr, e_machine), 2) == EM_CUDA &&
             span_number(code, EI_DATA, 1) == ELFDATA2LSB)
        findings_read_elf(findings, code);
}

static void read_entries(Findings *findings, Span entries)
{
    for (;;) {
        Span header = span_part(entries, 0, span_number(entries, ENTRY_HEADER_SIZE, 4));
        Span code = span_part(entries, header.size, span_number(header, ENTRY_SIZE, 8));
        if (header.size == 0)
            return;
        uint64_t flags = span_number(header, ENTRY_FLAGS, 8), kind = span_number(header, ENTRY_KIND, 2);
        g_autofree char *arch = g_strdup_printf("%s_%u%s",
                                                kind == KIND_ELF   ? "sm"
                                                : kind == KIND_PTX ? "compute"
                                                                   : "lto",
                                                (unsigned)span_number(header, ENTRY_ARCH, 4),
                                                flags & FLAG_ONE_ARCH     ? "a"
                                                : flags & FLAG_ONE_FAMILY ? "f"
                                                                          : "");
        findings_add(findings->gpu_archs, arch);
        findings_add(findings->machines, "cuda");
        findings->in_fatbin = true;
        read_code(findings, header, code);
        findings->in_fatbin = false;
        entries = span_from(entries, header.size + code.size);
    }
}

void findings_read_fatbins(Findings *findings, Span section)
{
    section.big_endian = false;
    while (section.size > 0) {
        size_t header = span_number(section, 6, 2);
        bool is_fatbin = span_number(section, 0, 4) == FATBIN_MAGIC;
        Span entries = span_part(section, header, is_fatbin ? span_number(section, 8, 8) : 0);
        read_entries(findings, entries);
        /* The linker pads between them. */
        section = span_from(section, entries.size ? header + entries.size : 8);
    }
}

/* The name after the next `directive`. Moves `*text` past it. */
static char *next_name(Span *text, const char *directive)
{
    const uint8_t *found = memmem(text->data, text->size, directive, strlen(directive));
    if (!found)
        return NULL;
    *text = span_from(*text, (size_t)(found - text->data) + strlen(directive));
    char *name = span_text(*text, 0);
    name[strspn(name, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_$")] = '\0';
    return name;
}

void findings_read_ptx(Findings *findings, Span text)
{
    g_autofree char *number = next_name(&text, ".target sm_");
    if (!number)
        return;
    g_autofree char *arch = g_strdup_printf("compute_%.8s", number);
    findings_add(findings->gpu_archs, arch);
    findings_add(findings->machines, "cuda");
    for (char *name; findings_spend(findings, 1024) && (name = next_name(&text, ".entry ")); g_free(name))
        findings_add(findings->kernels, name);
}

void findings_read_spirv(Findings *findings, Span module)
{
    if (span_number(module, 0, 4) != SPIRV_MAGIC)
        return;
    /* A linked SYCL program has several modules in a row, with padding. */
    for (size_t length; module.size > 0; module = span_from(module, MAX(length, 4))) {
        uint64_t word = span_number(module, 0, 4);
        length = word == SPIRV_MAGIC ? SPIRV_HEADER : (word >> 16) * 4;
        if ((word & 0xffff) == SPIRV_ENTRY_POINT) {
            g_autofree char *name = span_text(span_part(module, 0, length), 12);
            findings_add(findings->kernels, name);
        }
    }
}
