#include "workers/job/flags.h"

/* A mainframe has its own gcc under the cross compiler's name, and needs no emulator. */
static const char probe[] = "gcc_family s390x-linux-gnu-\n"
                            "if [ \"$(uname -m)\" != s390x ]; then\n"
                            "    fact cross s390x\n"
                            "    fact endian big\n"
                            "    fact build-triple \"$(uname -m)-pc-linux-gnu\"\n"
                            "    fact CC_FOR_BUILD /usr/bin/gcc\n"
                            "    fact CXX_FOR_BUILD /usr/bin/g++\n"
                            "    libc=$(realpath \"$(\"$cc\" -print-file-name=libc.so.6)\")\n"
                            "    if qemu=$(command -v qemu-s390x); then\n"
                            "        fact ACCELFARM_RUN \"$qemu -cpu max -L ${SYSROOT:-${libc%/lib*/*}}\"\n"
                            "    fi\n"
                            "fi\n";

static void add_host_flags(GPtrArray *words, const json_t *settings)
{
    text_list_add_printf(words, "-march=%s", json_string_value(json_array_get(json_object_get(settings, "arch"), 0)));
}

/* Configure scripts written for mainframes ask the machine what it is, whatever --host says. */
static bool set_up(Job *job, GError **error)
{
    return job_write(job, "bin/uname", "#!/bin/sh\n/bin/uname \"$@\" | sed \"s/$(/bin/uname -m)/s390x/g\"\n", error) &&
           job_write(job, "bin/arch", "#!/bin/sh\necho s390x\n", error);
}

const Target target_s390x = {
    .name = "s390x",
    .drivers = (const Driver[]){{"gcc", "s390x-linux-gnu-gcc", NULL, probe}, {0}},
    .default_arch = WORDS("z14"),
    .default_product = "static",
    .runs = "if [ \"$(uname -m)\" = s390x ] || [ -x \"${qemu:-}\" ]; then fact runs any; fi\n",
    .add_host_flags = add_host_flags,
    .set_up = set_up,
};
