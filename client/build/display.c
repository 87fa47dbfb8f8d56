#include "client/build/display.h"

#include "client/build/log_text.h"
#include "common/base/text.h"

#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#define LONGEST_LINE 65536

struct DisplayRow {
    Display *display;
    char *name;
    char *status; /* NULL before it starts and once it has ended */
    GString *partial;
};

struct Display {
    GMutex lock;
    FILE *stream;
    const char *folder;
    bool live;
    bool colour;
    GPtrArray *rows;
    int name_width;
    unsigned drawn;            /* progress lines on the screen */
    const DisplayRow *speaker; /* whose log was printed last */
    GString *out;
};

static void row_free(void *data)
{
    DisplayRow *row = data;
    g_free(row->name);
    g_free(row->status);
    g_string_free(row->partial, true);
    g_free(row);
}

Display *display_new(FILE *stream, const char *folder, bool live)
{
    bool terminal = isatty(fileno(stream)) && g_strcmp0(g_getenv("TERM"), "dumb") != 0;
    Display *display = g_new(Display, 1);
    *display = (Display){.stream = stream,
                         .folder = folder,
                         .live = live && terminal,
                         .colour = terminal && !g_getenv("NO_COLOR"),
                         .rows = g_ptr_array_new_with_free_func(row_free),
                         .out = g_string_new(NULL)};
    g_mutex_init(&display->lock);
    return display;
}

static void draw_progress(Display *display, GString *screen)
{
    struct winsize window = {0};
    ioctl(fileno(display->stream), TIOCGWINSZ, &window);
    for (unsigned i = 0; i < display->rows->len && display->drawn + 1 < (window.ws_row ? window.ws_row : 24U); i++) {
        const DisplayRow *row = display->rows->pdata[i];
        if (!row->status)
            continue;
        /* With wrapping off, a line takes one row however wide its characters are. */
        g_string_append_printf(screen, "\033[?7l%-*s  %s\033[?7h\n", display->name_width, row->name, row->status);
        display->drawn++;
    }
}

/* Prints what has gathered in `out` above the progress lines, in one write. */
static void refresh(Display *display)
{
    g_autoptr(GString) screen = g_string_new(NULL);
    if (display->drawn > 0)
        g_string_printf(screen, "\r\033[%uA\033[J", display->drawn);
    display->drawn = 0;
    g_string_append_len(screen, display->out->str, (gssize)display->out->len);
    g_string_truncate(display->out, 0);
    if (display->live)
        draw_progress(display, screen);
    fwrite(screen->str, 1, screen->len, display->stream);
    fflush(display->stream);
}

void display_free(Display *display)
{
    display->live = false;
    refresh(display);
    g_ptr_array_unref(display->rows);
    g_string_free(display->out, true);
    g_mutex_clear(&display->lock);
    g_free(display);
}

DisplayRow *display_add_row(Display *display, const char *name)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&display->lock);
    DisplayRow *row = g_new(DisplayRow, 1);
    *row = (DisplayRow){display, text_printable(name), NULL, g_string_new(NULL)};
    display->name_width = MAX(display->name_width, (int)strlen(row->name));
    g_ptr_array_add(display->rows, row);
    return row;
}

static void take_line(DisplayRow *row)
{
    Display *display = row->display;
    bool progress = display->live && log_text_is_progress(row->partial->str);
    g_autoptr(GString) line =
        log_text_clean(row->partial->str, row->partial->len, display->colour && !progress, display->folder);
    g_string_truncate(row->partial, 0);
    if (progress) {
        g_free(row->status);
        row->status = g_strdup(line->str);
        return;
    }
    /* A prefix on each line would keep editors from finding the file that it names. */
    if (display->rows->len > 1 && display->speaker != row)
        g_string_append_printf(display->out, "== %s\n", row->name);
    display->speaker = row;
    g_string_append_printf(display->out, "%s%s\n", line->str, strchr(line->str, '\033') ? "\033[m" : "");
}

void display_log(DisplayRow *row, const char *data, size_t size)
{
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&row->display->lock);
    for (size_t at = 0; at < size;) {
        const char *end = memchr(data + at, '\n', size - at);
        size_t length = end ? (size_t)(end - data) - at : size - at;
        g_string_append_len(row->partial, data + at, (gssize)length);
        at += length + 1;
        if (end || row->partial->len > LONGEST_LINE)
            take_line(row);
    }
    refresh(row->display);
}

void display_flush(DisplayRow *row)
{
    if (row->partial->len > 0)
        display_log(row, "\n", 1);
}

void display_say(DisplayRow *row, DisplayLine kind, const char *format, ...)
{
    Display *display = row->display;
    if (kind == DISPLAY_END)
        display_flush(row);
    va_list args;
    va_start(args, format);
    g_autofree char *text = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *line = text_printable(text);
    g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&display->lock);
    if (kind != DISPLAY_STATUS || (!display->live && g_strcmp0(line, row->status) != 0)) {
        g_string_append_printf(display->out, "%s: %s\n", row->name, line);
        display->speaker = NULL;
    }
    if (kind != DISPLAY_NOTE) {
        g_free(row->status);
        row->status = kind == DISPLAY_END ? NULL : g_steal_pointer(&line);
    }
    refresh(display);
}
