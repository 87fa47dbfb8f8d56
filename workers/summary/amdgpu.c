/* Code objects for AMD GPUs, and the offload bundles in which clang packs one for each architecture. */
#include "workers/summary/findings.h"

#include <elf.h>
#include <string.h>

#define AMDGPU_TRIPLE "amdgcn-amd-amdhsa-"

/* Each kernel has a descriptor, NAME.kd. */
void findings_read_amdgpu_kernels(Findings *findings, Span symbols, Span names)
{
    for (; symbols.size >= sizeof(Elf64_Sym) && findings_spend(findings, 64);
         symbols = span_from(symbols, sizeof(Elf64_Sym))) {
        g_autofree char *name = span_text(names, span_number(symbols, offsetof(Elf64_Sym, st_name), 4));
        g_autofree char *kernel = g_str_has_suffix(name, ".kd") ? g_strndup(name, strlen(name) - strlen(".kd")) : NULL;
        findings_add(findings->kernels, kernel ? kernel : "");
    }
}

/* From the first "amdgcn-amd-amdhsa-" in the bytes, which the names of bundles' entries and a code object's notes hold.
 */
bool findings_read_amdgpu_arch(Findings *findings, Span bytes)
{
    const uint8_t *triple = bytes.size ? memmem(bytes.data, bytes.size, AMDGPU_TRIPLE, strlen(AMDGPU_TRIPLE)) : NULL;
    g_autofree char *rest = triple ? span_text(bytes, (uint64_t)(triple - bytes.data) + strlen(AMDGPU_TRIPLE)) : NULL;
    if (!rest)
        return false;
    const char *start = rest + (*rest == '-');
    g_autofree char *arch = g_strndup(start, MIN(64, strspn(start, G_CSET_a_2_z G_CSET_DIGITS ":+-")));
    findings_add(findings->gpu_archs, arch);
    return true;
}

/* A linked file has a bundle for each of its objects, one after the other. */
void findings_read_bundles(Findings *findings, Span rest)
{
    rest.big_endian = false;
    for (const uint8_t *at; rest.size && (at = memmem(rest.data, rest.size, OFFLOAD_BUNDLE, strlen(OFFLOAD_BUNDLE)));) {
        Span bundle = span_from(rest, (uint64_t)(at - rest.data));
        rest = span_from(bundle, strlen(OFFLOAD_BUNDLE));
        /* Each entry is an offset, a size, and the length of the name that follows. */
        Span entry = span_from(rest, 8);
        for (uint64_t count = span_number(rest, 0, 8); count && entry.size && findings_spend(findings, 1024); count--) {
            Span name = span_part(entry, 24, MIN(span_number(entry, 16, 8), 1024));
            Span code = span_part(bundle, span_number(entry, 0, 8), span_number(entry, 8, 8));
            /* Only an AMD GPU's code is read, which holds no further bundles. */
            if (findings_read_amdgpu_arch(findings, name) &&
                span_number(code, offsetof(Elf64_Ehdr, e_machine), 2) == EM_AMDGPU &&
                span_number(code, EI_DATA, 1) == ELFDATA2LSB)
                findings_read_elf(findings, code);
            entry = span_from(entry, 24 + name.size);
        }
    }
}
