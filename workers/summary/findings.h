/* What the readers of this folder have found in one file so far. It belongs to one thread. */
#pragma once

#include "common/base/json.h"
#include "workers/summary/member_files.h"
#include "workers/summary/span.h"

#define OFFLOAD_BUNDLE "__CLANG_OFFLOAD_BUNDLE__"

typedef struct {
    /* Sets of names, as the keys of objects. */
    json_t *machines;
    json_t *gpu_archs;
    json_t *kernels;
    json_t *needs;
    char *glibc;
    bool in_fatbin;
    int64_t effort; /* left; a file's parts may overlap, and so stand for far more than its size */
} Findings;

/* Takes `amount`, about one for each byte looked at, from the effort, and says whether there was that much. */
bool findings_spend(Findings *findings, uint64_t amount);
void findings_add(json_t *set, const char *name);

/* Whether a file that begins with `start` is a library, a program, or a GPU's code. */
bool findings_may_be_code(const char *name, Span start);

/* Each adds what it finds, and ignores bytes of any other format. */
void findings_read_code(Findings *findings, Span file); /* of any format but an archive or PTX */
void findings_read_archive(Findings *findings, Span archive, const MemberFiles *members);
void findings_read_bitcode(Findings *findings, Span file);
void findings_read_elf(Findings *findings, Span file);
void findings_read_fatbins(Findings *findings, Span section);
void findings_read_ptx(Findings *findings, Span text);
void findings_read_spirv(Findings *findings, Span module);
void findings_read_bundles(Findings *findings, Span rest);
void findings_read_amdgpu_kernels(Findings *findings, Span symbols, Span names);
/* Says whether it found one. */
bool findings_read_amdgpu_arch(Findings *findings, Span bytes);
