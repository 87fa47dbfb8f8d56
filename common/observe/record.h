/* One run of a unit, as a blob: a line with its command, a line with its result, and its observation. Both lines are
 * canonical JSON, and the digest of the first is the key that the record is kept under. Any thread may call these, and
 * the caller owns what is returned. */
#pragma once

#include "common/base/shape.h"
#include "common/content/store.h"
#include "common/observe/observation.h"

/* Paths are the sandbox's. */
typedef struct {
    GStrv argv;
    char *directory;
    GHashTable *env;
    GHashTable *links; /* for each input that is a hard link of another, the first path of their group; or NULL */
    Digest named;      /* of the files that it names, so that branches do not crowd each other out */
    Digest input;      /* stdin, where it is read */
    int64_t new_mode;  /* with `exact`: what the umask leaves of 0777 */
    bool timed;        /* whether file times matter */
    bool exact;        /* whether modes do, and what the outputs were before */
    bool compiler;     /* with both of those: it is no `accelfarm run` */
} UnitCommand;

/* Stderr, where it is one. */
typedef struct {
    char *type;
    char *columns;
} Terminal;

typedef struct {
    char *target, *name, *version, *identity;
    char *stamp; /* NULL while its worker is probing it */
} UnitToolchain;

/* A file or a link. Paths are from "/". The last four are set only for an exact command. */
typedef struct {
    char *path;
    Digest sha256;
    int64_t size;
    char *link;
    bool executable;
    bool private;
    int64_t mode;     /* with its type */
    int64_t modified; /* in nanoseconds, where the command kept or chose its time */
    bool in_place;    /* it is the old file, written anew */
    char *same_as;    /* it is a hard link of that path */
} Output;

typedef struct {
    int64_t status;
    int64_t microseconds;
    UnitToolchain *toolchain;
    Terminal *terminal;
    Digest streams[2];        /* stdout and stderr, unless they are empty */
    GPtrArray *outputs;       /* of Output, in the order of their times */
    GStrv folders, removed;   /* the folders that it made or changed, and all that it removed */
    GHashTable *folder_modes; /* in octal, for an exact command */
    GStrv programs;           /* what ran as code, and may read variables that no compiler does */
    GHashTable *variables;    /* those that it had, where it ran the caller's compiler */
    GStrv roots;              /* the request's, if `climbed` is known; see client/launcher/kin.h */
    GStrv climbed;            /* the caller's folders that a path left through ".." */
    GStrv restated;           /* from a job's worker: macros that had other values in the run's headers */
    GStrv passes;             /* the records of those of its passes that were units */
    int64_t pass_runs;        /* how many of them had to run */
    char *uncached;           /* the reason, where it may not be kept; see verdict.h */
} UnitResult;

G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnitResult, shape_unref)

/* What a worker needs of a request to run a unit. */
typedef struct {
    UnitCommand *command;
    json_t *command_as_sent;
    json_t *inputs, *times; /* for unit_fs_new() */
    Terminal *terminal;
    int64_t utc_offset;
    char *memory;
    GStrv roots;
    bool is_pass;
    /* Only where the caller's compiler is among the inputs: its PATH, and its variables beside the command's. */
    char *search_path;
    GHashTable *variables;
} UnitRequest;

/* The names of the toolchain in a result of the caller's compiler, which ran on the farm or on the caller's machine. */
#define UNIT_OWN "own"
#define UNIT_LOCAL "local"

extern const Shape unit_command_shape, terminal_shape, unit_toolchain_shape, output_shape, unit_result_shape,
    unit_request_shape;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(UnitCommand, shape_unref)

typedef struct {
    Digest digest;
    GBytes *bytes;
    const char *command; /* not terminated */
    size_t command_length;
    UnitResult *result;
    GArray *seen;
} Record;

GBytes *record_encode(const json_t *command, const UnitResult *result, GArray *seen);
/* Encodes one, puts it in the store, and loads it. */
Record *record_make(Store *store, const UnitCommand *command, const UnitResult *result, GArray *seen, GError **error);
Record *record_load(Store *store, const Digest *digest, GError **error);
/* NULL where it is malformed. */
UnitCommand *record_command(const Record *record);
void record_free(Record *record);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Record, record_free)

/* The digests that a result needs; and those that a request does, where one that is no string is NULL. They borrow. */
GPtrArray *record_blobs(const UnitResult *result);
GPtrArray *record_request_blobs(const json_t *request);

/* What the farm signs to vouch for a record. */
GString *record_signed_text(const char *digest);

bool unit_is_callers_compiler(const UnitResult *result);
bool unit_command_is_run(const UnitCommand *command);
bool terminal_equal(const Terminal *one, const Terminal *other);
