/* All that accelfarm knows of compilers' flags, as one table with a row for each family of tools.
 *
 * Traits only add hits and speed. A tool with no row is taken to have gcc's flags, and is still cached rightly, because
 * what it uses is observed. Any thread may call these.
 */
#pragma once

#include "common/base/text.h"

/* What a flag means. One flag may have several of these. */
typedef enum {
    /* Its value is */
    MEANS_OUTPUT = 1 << 0,
    MEANS_DEPFILE = 1 << 1,
    MEANS_SIDE_OUTPUT = 1 << 2,
    MEANS_CACHE_FOLDER = 1 << 3, /* a folder that belongs to the compiler */
    MEANS_PATH = 1 << 4,         /* some other path */
    MEANS_TEXT = 1 << 5,         /* no path, though it may look like one */
    MEANS_MACRO = 1 << 6,        /* text that the program gets */
    MEANS_RESPONSE_FILE = 1 << 7,
    MEANS_COMMAND_LINE = 1 << 8,
    MEANS_PASSED_ON = 1 << 9, /* a word for another program */
    /* The command */
    MEANS_LISTS_ONLY = 1 << 10, /* writes a depfile in place of its output */
    MEANS_LISTS_TOO = 1 << 11,  /* writes one beside it */
    MEANS_PREPROCESS = 1 << 12,
    MEANS_NO_LINK = 1 << 13,
    MEANS_QUESTION = 1 << 14, /* only prints something about the compiler */
    MEANS_NATIVE = 1 << 15,
    MEANS_BUILDS_PATHS_IN = 1 << 16, /* gives a program that looks for absolute paths when it runs */
    MEANS_TIMED = 1 << 17,           /* records or checks its inputs' times */
    MEANS_JOBSERVER = 1 << 18,
    MEANS_LANGUAGE = 1 << 19, /* takes files of any name for sources */
    MEANS_STDIN = 1 << 20,
    MEANS_GPU_ARCH = 1 << 21,
    MEANS_HOST_COMPILER = 1 << 22,
    MEANS_RANDOM_NAMES = 1 << 23, /* draws symbols' names unless it is given a seed */
    MEANS_KEEP = 1 << 24,         /* keeps its temporary files */
    MEANS_SLOW_LINK = 1 << 25,    /* compiles kernels while it links */
    MEANS_MACHINE = 1 << 26,      /* names the CPU */
    MEANS_ONE_GPU = 1 << 27,      /* can give code for one GPU only */
    MEANS_INNER_PASS = 1 << 28,   /* is the driver's own call of its program */
    MEANS_PREFIX_MAP = 1 << 29,   /* its value is OLD=NEW */
    MEANS_RULE = 1 << 30,         /* shapes the rule in a depfile; a value is a target of it */
} Meaning;

/* What a word of a command says of the changes that cannot matter to its result. */
typedef enum {
    MARK_OPAQUE = 1 << 0,    /* paths or the command may show in a way that no search of its output finds */
    MARK_MACROS = 1 << 1,    /* a macro may show though it is not used */
    MARK_LOCATIONS = 1 << 2, /* the columns of tokens may show */
} Mark;

typedef struct {
    Words patterns;
    Mark marks;
} Marked;

#define MEANS_ANY_OUTPUT (MEANS_OUTPUT | MEANS_DEPFILE | MEANS_SIDE_OUTPUT | MEANS_CACHE_FOLDER)

typedef enum {
    VALUE_NONE,
    VALUE_NEXT,   /* the next word, or what follows '=' */
    VALUE_JOINED, /* those, or the rest of the word */
    VALUE_PASSED, /* as VALUE_NEXT, but it counts only where it is passed on, as in -Wp,-MD,FILE */
} ValueForm;

typedef struct {
    Words spellings; /* shell patterns, unless the value may be joined */
    Meaning means;
    ValueForm form;
} Flag;

/* What a build can ask of a compiler. Those marked take a value. */
typedef enum {
    ASK_COMPILE,
    ASK_OUTPUT, /* value */
    ASK_RELEASE,
    ASK_DEBUG,
    ASK_UNDO_RELEASE,   /* cancels the macros that earlier flags defined for an optimised build */
    ASK_DEFINE,         /* value */
    ASK_INCLUDE,        /* value */
    ASK_SYSTEM_INCLUDE, /* value */
    ASK_DEBUG_PREFIX,   /* value: OLD=NEW */
    ASK_MACHINE,        /* value */
    ASK_SEED,           /* value */
    ASK_KEEP_IN,        /* value */
    ASK_POSITION_INDEPENDENT,
    ASK_COLOURS,
    ASK_OPENMP,
    ASK_VECTORIZATION_REPORT,
    ASK_LIBRARY_FOLDER,  /* value */
    ASK_INDIRECT_FOLDER, /* value: where the libraries of libraries are */
    ASK_RUN_PATH,        /* value */
    ASK_SHARED_LIBRARY,  /* value: its name */
    ASK_MATHS,
    ASK_ARCHIVE,
    ASK_MODULE_FOLDER, /* value: where Fortran's modules are written */
    ASK_FORTRAN_RUNTIME,
    ASK_OWN_PATH,    /* to find its files by the name that it is called by, and not by where its program lies */
    ASK_FILE_PREFIX, /* value: OLD=NEW, for macros and debug information alike */
    ASK_PREPROCESS,  /* where it has this, the text is all that the compiler proper gets */
    ASK_CHECK_ONLY,
    ASK_USED_MACROS, /* with ASK_PREPROCESS: to add a directive for each macro that is expanded or tested */
    ASK_THREADS,     /* value: to run so many of its passes side by side */
    ASK_COUNT,
} Ask;

typedef struct Traits Traits;
struct Traits {
    const char *family;
    Words tools;        /* their names, without a prefix or a version as in s390x-linux-gnu-gcc-12 */
    const Traits *base; /* whose flags, variables and requests it has too */
    const Flag *flags;  /* ends with an empty row */
    Words timed_words;  /* patterns for any word of a command, which make it mean MEANS_TIMED */
    Words variables;    /* patterns for those that it reads */
    Words asks[ASK_COUNT];
    const char *asks_gpu_through; /* where this path exists, a command that names no GPU means "native" */
    const char *flags_within; /* the option that takes all of a compiler's flags, where it has no such flags itself */
    const Marked *marked;     /* ends with an empty row */
    Words passes;             /* its slow programs, which can be units of their own */
    Words device_linkers;     /* its programs that link for one GPU each */
    Words thread_flags;       /* they take a number, and cannot change the output */
    bool hashes_sources;      /* debug information holds their checksums, and __PRETTY_FUNCTION__ may hold a path */
    int depfile_width;        /* after which it breaks a rule's line; 0 where each name has a line; not inherited */
    Meaning always;           /* what each of its commands means */
    Meaning without_files;    /* what one means that names no file */
    bool drops_comments;      /* where its passes run, only a preprocessor reads the sources */
    bool edits_in_place;      /* its result depends on what its output held before */
    bool searches_own_folder; /* it puts that first on PATH */
    bool names_from_time;     /* it makes symbols unique by its process id and the source's time */
    int obeys_epoch_from;     /* the first major version that obeys SOURCE_DATE_EPOCH; not inherited */
};

/* By a program's name or path. Never NULL. */
const Traits *traits_of(const char *program);
bool traits_knows(const char *program);
/* Whether `traits` is `other`, or builds on it. */
bool traits_obeys(const Traits *traits, const Traits *other);
/* These give a key of the manifest's `flags`: for a driver's own language, and for one that a flag names, or NULL. */
const char *traits_language_of_driver(const char *program);
const char *traits_language_named(const char *name);
/* For a command that may be anything, and may run any tool. */
extern const Traits traits_any_command;

/* The flag that `word` is, or NULL. Sets `*value` to the value within the word, or NULL. */
const Flag *traits_find_flag(const Traits *traits, const char *word, bool passed_on, const char **value);

Mark traits_marks(const Traits *traits, const char *word);
bool traits_is_timed(const Traits *traits, const char *word);

/* How many words, from the one at `index` of a command on, make up one of its `thread_flags`; or 0. */
unsigned traits_thread_words(const Traits *traits, Words argv, unsigned index);

bool traits_reads_variable(const Traits *traits, const char *name);
/* What its value is: MEANS_PATH for a list of folders, MEANS_COMMAND_LINE, MEANS_DEPFILE and so on; or 0. */
Meaning traits_variable_means(const char *name);

/* Appends the flags that ask for something to a text list. `value` is NULL where it takes none. */
void traits_ask(const Traits *traits, GPtrArray *words, Ask ask, const char *value);

/* Whether any text, such as a command line or a file, has a flag that means "the hardware that this runs on". */
bool traits_mentions_native(const char *text);
extern const char traits_native_pattern[];
/* The same for a flag that asks for random bytes in the output. */
extern const char traits_random_pattern[];

/* Whether a program that a compiler runs asks make's jobserver for processors. */
bool traits_uses_jobserver(const char *program);
/* Whether a program is one that compilers' drivers run, or the shell or the loader that they do it with. */
bool traits_is_part(const char *program);
