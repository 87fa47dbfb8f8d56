/* ELF files of either size and byte order, for CPUs and for GPUs. */
#include "workers/summary/findings.h"

#include <elf.h>
#include <limits.h>
#include <string.h>

#define EM_INTEL_GPU 205
#define ET_INTEL_FIRST 0xff00
#define STO_CUDA_ENTRY 0x10
#define SYCL_SECTION OFFLOAD_BUNDLE "sycl-"

typedef struct {
    Span file;
    bool wide;
    uint64_t machine;
} Elf;

#define FIELD_OF(span, type, name) span_number(span, offsetof(type, name), sizeof(((type *)0)->name))
#define FIELD(elf, span, type, name)                                                                                   \
    ((elf)->wide ? FIELD_OF(span, Elf64_##type, name) : FIELD_OF(span, Elf32_##type, name))

static const struct {
    uint64_t number;
    const char *name;
} machines[] = {
    {EM_X86_64, "x86-64"}, {EM_S390, "s390x"}, {EM_AARCH64, "aarch64"},     {EM_386, "i386"},
    {EM_PPC64, "ppc64"},   {EM_CUDA, "cuda"},  {EM_INTEL_GPU, "intel-gpu"}, {EM_AMDGPU, "amdgpu"},
};

static void add_machine(Findings *findings, const Elf *elf)
{
    for (size_t i = 0; i < G_N_ELEMENTS(machines); i++) {
        if (machines[i].number == elf->machine) {
            findings_add(findings->machines, machines[i].name);
            return;
        }
    }
    g_autofree char *name = g_strdup_printf("elf-%u", (unsigned)elf->machine);
    findings_add(findings->machines, name);
}

static Span section_header(const Elf *elf, uint64_t index)
{
    size_t size = elf->wide ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
    return span_part(span_from(elf->file, FIELD(elf, elf->file, Ehdr, e_shoff)), index * size, size);
}

static Span section_bytes(const Elf *elf, Span header)
{
    bool is_empty = FIELD(elf, header, Shdr, sh_type) == SHT_NOBITS;
    return span_part(elf->file, FIELD(elf, header, Shdr, sh_offset), is_empty ? 0 : FIELD(elf, header, Shdr, sh_size));
}

static void read_needed_versions(Findings *findings, Span needs, Span names)
{
    for (uint64_t next = 1; next && needs.size; needs = span_from(needs, next)) {
        Span version = span_from(needs, FIELD_OF(needs, Elf64_Verneed, vn_aux));
        for (; next && version.size && findings_spend(findings, 1024); version = span_from(version, next)) {
            g_autofree char *name = span_text(names, FIELD_OF(version, Elf64_Vernaux, vna_name));
            const char *number = g_str_has_prefix(name, "GLIBC_") ? name + strlen("GLIBC_") : "";
            if (g_ascii_isdigit(*number) && (!findings->glibc || strverscmp(number, findings->glibc) > 0)) {
                g_free(findings->glibc);
                findings->glibc = g_strndup(number, MIN(16, strspn(number, G_CSET_DIGITS ".")));
            }
            next = FIELD_OF(version, Elf64_Vernaux, vna_next);
        }
        next = FIELD_OF(needs, Elf64_Verneed, vn_next);
    }
}

static void read_needed_libraries(Findings *findings, const Elf *elf, Span entries, Span names)
{
    size_t size = elf->wide ? sizeof(Elf64_Dyn) : sizeof(Elf32_Dyn);
    for (; FIELD(elf, entries, Dyn, d_tag) != DT_NULL; entries = span_from(entries, size)) {
        if (FIELD(elf, entries, Dyn, d_tag) != DT_NEEDED || !findings_spend(findings, 1024))
            continue;
        g_autofree char *name = span_text(names, FIELD(elf, entries, Dyn, d_un));
        findings_add(findings->needs, strlen(name) <= NAME_MAX ? name : "");
    }
}

static void read_cuda_kernels(Findings *findings, const Elf *elf, Span symbols, Span names)
{
    size_t size = elf->wide ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
    for (; symbols.size >= size; symbols = span_from(symbols, size)) {
        if (ELF64_ST_TYPE(FIELD(elf, symbols, Sym, st_info)) != STT_FUNC ||
            !(FIELD(elf, symbols, Sym, st_other) & STO_CUDA_ENTRY) || FIELD(elf, symbols, Sym, st_shndx) == SHN_UNDEF)
            continue;
        g_autofree char *name = span_text(names, FIELD(elf, symbols, Sym, st_name));
        findings_add(findings->kernels, name);
    }
}

static void read_section(Findings *findings, const Elf *elf, Span header, const char *name)
{
    Span bytes = section_bytes(elf, header);
    Span names = section_bytes(elf, section_header(elf, FIELD(elf, header, Shdr, sh_link)));
    uint64_t type = FIELD(elf, header, Shdr, sh_type);
    if (!findings_spend(findings, bytes.size))
        return;
    if (type == SHT_GNU_verneed)
        read_needed_versions(findings, bytes, names);
    else if (type == SHT_SYMTAB && elf->machine == EM_CUDA)
        read_cuda_kernels(findings, elf, bytes, names);
    else if (elf->machine == EM_AMDGPU && type == SHT_DYNSYM)
        findings_read_amdgpu_kernels(findings, bytes, names);
    else if (elf->machine == EM_AMDGPU && type == SHT_NOTE)
        findings_read_amdgpu_arch(findings, bytes);
    else if (elf->machine == EM_AMDGPU)
        return;
    else if (type == SHT_DYNAMIC)
        read_needed_libraries(findings, elf, bytes, names);
    else if (g_str_equal(name, ".hip_fatbin"))
        findings_read_bundles(findings, bytes);
    else if (g_str_has_prefix(name, OFFLOAD_BUNDLE "hip"))
        findings_read_amdgpu_arch(findings, (Span){(const uint8_t *)name, strlen(name)});
    else if (elf->machine != EM_CUDA && g_strv_contains(WORDS(".nv_fatbin", "__nv_relfatbin"), name))
        findings_read_fatbins(findings, bytes);
    else if (elf->machine == EM_INTEL_GPU && g_str_has_prefix(name, ".text."))
        findings_add(findings->kernels, name + strlen(".text."));
    else if (elf->machine == EM_INTEL_GPU || g_str_has_prefix(name, SYCL_SECTION))
        findings_read_spirv(findings, bytes);
    if (g_str_has_prefix(name, SYCL_SECTION)) {
        const char *triple = name + strlen(SYCL_SECTION);
        g_autofree char *arch = g_strndup(triple, MIN(32, strcspn(triple, "-")));
        findings_add(findings->gpu_archs, arch);
    }
}

static void read_sections(Findings *findings, const Elf *elf)
{
    /* Numbers that do not fit in the file's header are in the first section's. */
    uint64_t count = FIELD(elf, elf->file, Ehdr, e_shnum), index = FIELD(elf, elf->file, Ehdr, e_shstrndx);
    if (count == 0 && FIELD(elf, elf->file, Ehdr, e_shoff) != 0)
        count = FIELD(elf, section_header(elf, 0), Shdr, sh_size);
    if (index == SHN_XINDEX)
        index = FIELD(elf, section_header(elf, 0), Shdr, sh_link);
    Span names = section_bytes(elf, section_header(elf, index));
    for (uint64_t i = 0; i < count && section_header(elf, i).size && findings_spend(findings, 1024); i++) {
        g_autofree char *name = span_text(names, FIELD(elf, section_header(elf, i), Shdr, sh_name));
        read_section(findings, elf, section_header(elf, i), name);
    }
}

void findings_read_elf(Findings *findings, Span file)
{
    if (!span_starts_with(file, ELFMAG) || file.size < sizeof(Elf32_Ehdr))
        return;
    file.big_endian = file.data[EI_DATA] == ELFDATA2MSB;
    Elf elf = {file, file.data[EI_CLASS] == ELFCLASS64, FIELD_OF(file, Elf32_Ehdr, e_machine)};
    /* ocloc's older format names no machine, and has file types of its own. */
    if (elf.machine == EM_NONE && FIELD_OF(file, Elf32_Ehdr, e_type) >= ET_INTEL_FIRST)
        elf.machine = EM_INTEL_GPU;
    add_machine(findings, &elf);
    /* Within a fat binary, the entry's header has told the architecture more exactly. */
    if (elf.machine == EM_CUDA && !findings->in_fatbin) {
        uint64_t flags = FIELD(&elf, file, Ehdr, e_flags);
        g_autofree char *arch =
            g_strdup_printf("sm_%u", (unsigned)(file.data[EI_ABIVERSION] < 8 ? flags : flags >> 8) & 0xff);
        findings_add(findings->gpu_archs, arch);
    }
    read_sections(findings, &elf);
}
