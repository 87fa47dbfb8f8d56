/* What the commands share: their arguments, the farm, and how they print. Only the main thread uses a Cli. */
#pragma once

#include "common/content/digest_memo.h"
#include "common/net/api.h"

#include <stdio.h>

enum {
    EXIT_BUILD_FAILED = 1,
    EXIT_MISS = 1,
    EXIT_USAGE = 2,
    EXIT_FARM = 3,
    EXIT_INTERRUPTED = 130,
};

typedef struct Cli Cli;

typedef struct {
    const char *name; /* one word or two */
    const char *usage;
    const char *summary;
    /* Sets cli->status where it has reported a failure by itself. */
    bool (*run)(Cli *cli, GError **error);
} Subcommand;

struct Cli {
    const Subcommand *command;
    GStrv arguments; /* after cli_parse(), those that are no options, from index 1 */
    gboolean json;
    Config *config;
    Api *api;
    DigestMemo *memo;
    int status;
};

void cli_clear(Cli *cli);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(Cli, cli_clear)

/* Takes --json and `entries`, which may be NULL, and wants `least` to `most` other arguments. */
bool cli_parse(Cli *cli, const GOptionEntry *entries, unsigned least, unsigned most, GError **error);

/* Before cli_parse(): takes away "--" and gives what follows it, or NULL. The caller owns the list. */
GStrv cli_take_rest(Cli *cli);

/* Sets `config` and `api`. Nothing is sent yet. */
bool cli_connect(Cli *cli, GError **error);

/* The digests in the user's cache folder. `cli` owns them. */
DigestMemo *cli_memo(Cli *cli);

/* Connects if need be, and calls a route. The caller owns the reply. */
json_t *cli_call(Cli *cli, const char *method, const char *target, const json_t *body, GError **error);

/* What the farm knows of this key, once it has shown itself to be the farm that the config names. The caller owns it.
 */
json_t *cli_identify(Cli *cli, GError **error);

/* Each "%s" in `format` becomes its argument encoded for a URL, or nothing for NULL. The caller owns the result. */
char *cli_route(const char *format, ...);

int cli_status_for(const GError *error);

void cli_print_json(const json_t *value);

/* Prints `result` if --json was given. False where the caller is to print it as text, and so never for NULL. */
bool cli_report_json(const Cli *cli, const json_t *result);

/* Prints one line without control characters, since the farm or a file may have chosen its text. Any thread may. */
void cli_print_line(FILE *stream, const char *format, ...) G_GNUC_PRINTF(2, 3);
#define cli_warn(...) cli_print_line(stderr, "accelfarm: " __VA_ARGS__)

/* Prints `rows`, an array of objects, in columns. Each of `columns` is a key, and its heading once in capitals. */
void cli_print_table(const json_t *rows, Words columns);
