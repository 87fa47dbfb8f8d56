#include "workers/stages/stages.h"

/* A tool for the build machine may come with the target's code, but not in place of it. */
bool verify_artifacts(const Job *job, const json_t *artifacts, GError **error)
{
    const char *wanted = job->toolchain->cross;
    const char *path = NULL, *machine = NULL;
    json_each (artifact, wanted ? artifacts : NULL) {
        const json_t *machines = json_object_get(json_object_get(artifact, "holds"), "machines");
        if (json_has_word(machines, wanted))
            return true;
        if (!machine) {
            path = json_text(artifact, "path");
            machine = json_string_value(json_array_get(machines, 0));
        }
    }
    return !machine ||
           fail(error, FARM_ERROR_INVALID,
                "'%s' is for %s, and no artifact is for %s: the project names a compiler of its own; make it use $CC "
                "and $CXX, for make with \"options\": [\"CC=$CC\", \"CXX=$CXX\"]",
                path, machine, wanted);
}
