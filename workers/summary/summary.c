#include "workers/summary/summary.h"

#include "common/base/bounds.h"
#include "common/base/path.h"
#include "workers/summary/findings.h"
#include "workers/summary/wheel.h"

#include <ar.h>
#include <elf.h>
#include <string.h>

#define MAX_NAMES 100000
#define MAX_LISTED 64
#define SPIRV_START "\x03\x02\x23\x07"
#define FATBIN_START "\x50\xed\x55\xba"

bool findings_spend(Findings *findings, uint64_t amount)
{
    findings->effort -= (int64_t)MIN(amount, (uint64_t)findings->effort);
    return findings->effort > 0;
}

void findings_add(json_t *set, const char *name)
{
    if (*name && json_object_size(set) < MAX_NAMES)
        json_object_set_new(set, name, json_true());
}

static void findings_clear(Findings *findings)
{
    json_decref(findings->machines);
    json_decref(findings->gpu_archs);
    json_decref(findings->kernels);
    json_decref(findings->needs);
    g_free(findings->glibc);
}
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Findings, findings_clear)

static bool is_ptx(const char *name)
{
    return g_str_equal(path_extension(name), ".ptx");
}

bool findings_may_be_code(const char *name, Span start)
{
    strv_each (magic, WORDS(ELFMAG, ARMAG, SPIRV_START, FATBIN_START, OFFLOAD_BUNDLE))
        if (span_starts_with(start, magic))
            return true;
    return is_ptx(name);
}

void findings_read_code(Findings *findings, Span file)
{
    if (span_starts_with(file, SPIRV_START)) {
        findings_add(findings->machines, "spir-v");
        findings_read_spirv(findings, file);
    } else if (span_starts_with(file, FATBIN_START)) {
        findings_read_fatbins(findings, file);
    } else if (span_starts_with(file, OFFLOAD_BUNDLE)) {
        findings_read_bundles(findings, file);
    } else {
        findings_read_bitcode(findings, file);
        findings_read_elf(findings, file);
    }
}

static void read_file(Findings *findings, const char *name, Span file, const MemberFiles *members)
{
    if (is_ptx(name)) {
        findings_read_ptx(findings, file);
    } else {
        findings_read_archive(findings, file, members);
        findings_read_code(findings, file);
    }
}

typedef struct {
    Findings *findings;
    json_t *names;
} Wheel;

static void read_wheel_member(const char *name, Span contents, void *context)
{
    const Wheel *wheel = context;
    findings_add(wheel->names, path_name(name));
    read_file(wheel->findings, name, contents, NULL);
}

/* It does not need the libraries that it brings. */
static void read_wheel(Findings *findings, Span file)
{
    g_autoptr(json_t) names = json_object();
    /* Its members are several times its size. */
    findings->effort *= 4;
    wheel_each_member(file, read_wheel_member, &(Wheel){findings, names});
    json_each_member (name, names)
        json_object_del(findings->needs, name);
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp(*(Words)a, *(Words)b);
}

static json_t *listed(const json_t *set)
{
    g_autoptr(GPtrArray) names = text_list_new();
    json_each_member (name, set)
        g_ptr_array_add(names, g_strdup(name));
    g_ptr_array_sort(names, compare_names);
    g_ptr_array_set_size(names, (int)MIN(names->len, MAX_LISTED));
    return names->len > 0 ? json_from_words(text_list_words(names)) : NULL;
}

json_t *summary_with_members(const char *name, const void *data, size_t size, const MemberFiles *members)
{
    Span file = span_from((Span){data, size}, 0);
    g_auto(Findings) findings = {json_object(), json_object(), json_object(), json_object(),
                                 .effort = 64 * (int64_t)size + 64 * MIB};
    if (wheel_is_named(name))
        read_wheel(&findings, file);
    else
        read_file(&findings, name, file, members);
    if (json_object_size(findings.machines) == 0)
        return NULL;
    size_t kernels = json_object_size(findings.kernels);
    return json_pack("{so ss* so* so* so* so*}", "machines", listed(findings.machines), "glibc", findings.glibc,
                     "needs", listed(findings.needs), "gpu_archs", listed(findings.gpu_archs), "kernel_count",
                     kernels ? json_integer((json_int_t)kernels) : NULL, "kernels", listed(findings.kernels));
}

json_t *summary_of(const char *name, const void *data, size_t size)
{
    return summary_with_members(name, data, size, NULL);
}
