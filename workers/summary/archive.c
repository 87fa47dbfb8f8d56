/* Static libraries: GNU and BSD ones, thin ones, and one within another. */
#include "workers/summary/findings.h"

#include "common/base/bounds.h"

#include <ar.h>
#include <string.h>

#define THIN_MAGIC "!<thin>\n"
#define BSD_NAME "#1/"
#define MAX_NESTING 8
/* For all the files that one thin archive names. It may name a large one many times. */
#define THIN_EFFORT (16 * GIB)

static uint64_t decimal(Span digits)
{
    g_autofree char *text = span_text(digits, 0);
    return g_ascii_strtoull(text, NULL, 10);
}

static Span name_of(Span header)
{
    return span_part(header, offsetof(struct ar_hdr, ar_name), 16);
}

static Span contents_of(Span header)
{
    return span_part(header, sizeof(struct ar_hdr), decimal(span_part(header, offsetof(struct ar_hdr, ar_size), 10)));
}

static Span next_header(Span header, Span contents)
{
    return span_from(header, sizeof(struct ar_hdr) + contents.size + contents.size % 2);
}

static void read_members(Findings *findings, Span archive, int depth)
{
    if (!span_starts_with(archive, ARMAG) || depth > MAX_NESTING)
        return;
    for (Span rest = span_from(archive, SARMAG); rest.size >= sizeof(struct ar_hdr) && findings_spend(findings, 64);
         rest = next_header(rest, contents_of(rest))) {
        Span name = name_of(rest);
        uint64_t name_size = span_starts_with(name, BSD_NAME) ? decimal(span_from(name, strlen(BSD_NAME))) : 0;
        Span member = span_from(contents_of(rest), name_size);
        read_members(findings, member, depth + 1);
        findings_read_code(findings, member);
    }
}

/* A member is "/OFFSET" in the table of names, where each ends with "/\n". One that lies in another archive has that
 * archive's name. */
static void read_named_file(Findings *findings, Span name, Span names, const MemberFiles *members, json_t *seen)
{
    g_autofree char *text = span_text(names, decimal(span_from(name, 1)));
    char *end = strstr(text, "/\n");
    if (!end)
        return;
    *end = '\0';
    if (json_object_get(seen, text))
        return;
    findings_add(seen, text);
    g_autoptr(GMappedFile) mapped = members->map(text, members->context);
    read_members(findings, span_of_file(mapped), 1);
    findings_read_code(findings, span_of_file(mapped));
}

static void read_thin(Findings *findings, Span archive, const MemberFiles *members)
{
    g_autoptr(json_t) seen = json_object();
    Span names = span_part(archive, 0, 0);
    findings->effort += THIN_EFFORT;
    for (Span rest = span_from(archive, SARMAG);
         rest.size >= sizeof(struct ar_hdr) && findings_spend(findings, 65536);) {
        Span name = name_of(rest);
        /* Only the tables of symbols and of names have their contents here. */
        bool is_member = g_ascii_isdigit(name.data[1]);
        if (is_member)
            read_named_file(findings, name, names, members, seen);
        else if (span_starts_with(name, "//"))
            names = contents_of(rest);
        rest = next_header(rest, is_member ? span_part(rest, 0, 0) : contents_of(rest));
    }
}

void findings_read_archive(Findings *findings, Span archive, const MemberFiles *members)
{
    if (members && span_starts_with(archive, THIN_MAGIC))
        read_thin(findings, archive, members);
    else
        read_members(findings, archive, 0);
}
