#include "cli/client/output.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/client/commands.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"

enum {
    PROGRESS_DELAY_MS = 300,
    PROGRESS_INTERVAL_MS = 100,
    BAR_WIDTH = 24,
};

__attribute__((format(printf, 3, 0))) static void print_line(FILE *out, const char *prefix,
                                                             const char *format, va_list args)
{
    g_autofree char *text = g_strdup_vprintf(format, args);
    g_autofree char *line = lm_text_printable(text);
    fprintf(out, "%s%s\n", prefix, line);
}

void lm_say(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    print_line(stdout, "", format, args);
    va_end(args);
}

void lm_complain(const char *format, ...)
{
    fflush(stdout);
    va_list args;
    va_start(args, format);
    print_line(stderr, "lakemount: ", format, args);
    va_end(args);
}

int lm_trouble(const struct lm_error *err, bool json)
{
    lm_complain("%s", err->text);
    if (json) {
        g_autoptr(cJSON) report = cJSON_CreateObject();
        lm_json_set_string(report, "error", err->text);
        lm_print_json(report);
    }
    return LM_EXIT_TROUBLE;
}

char *lm_json_document(const cJSON *json)
{
    g_autofree char *printed = lm_json_print(json, true);
    g_autofree char *valid = g_utf8_make_valid(printed, -1);
    GString *out = g_string_new(NULL);
    /* cJSON escapes the controls below the space, but not DEL and those above it. */
    for (const char *next = valid; *next; next = g_utf8_next_char(next)) {
        gunichar c = g_utf8_get_char(next);
        if (c >= 0x7f && c <= 0x9f)
            g_string_append_printf(out, "\\u%04x", c);
        else
            g_string_append_unichar(out, c);
    }
    g_string_append_c(out, '\n');
    return g_string_free(out, FALSE);
}

void lm_print_json(const cJSON *json)
{
    g_autofree char *document = lm_json_document(json);
    fputs(document, stdout);
}

bool lm_output_is_terminal(void)
{
    return isatty(STDOUT_FILENO);
}

char *lm_show_size(int64_t bytes)
{
    if (bytes < 0)
        return g_strdup("");
    return lm_output_is_terminal() ? lm_format_size(bytes) : g_strdup_printf("%" PRId64, bytes);
}

char *lm_show_age(int64_t seconds)
{
    if (seconds < 0)
        return g_strdup("");
    if (!lm_output_is_terminal())
        return g_strdup_printf("%" PRId64, seconds);
    int64_t minutes = seconds / 60;
    int64_t hours = minutes / 60;
    if (hours >= 24)
        return g_strdup_printf("%" PRId64 "d %" PRId64 "h", hours / 24, hours % 24);
    if (hours > 0)
        return g_strdup_printf("%" PRId64 "h %" PRId64 "m", hours, minutes % 60);
    if (minutes > 0)
        return g_strdup_printf("%" PRId64 "m %" PRId64 "s", minutes, seconds % 60);
    return g_strdup_printf("%" PRId64 "s", seconds);
}

/* Grids */

struct lm_grid {
    const char *const *headings;
    guint columns;
    GPtrArray *cells; /* escaped; the headings are the first row */
    bool aligned;
};

struct lm_grid *lm_grid_new(const char *const *headings)
{
    struct lm_grid *grid = g_new(struct lm_grid, 1);
    *grid = (struct lm_grid){headings, g_strv_length((char **)headings),
                             g_ptr_array_new_with_free_func(g_free), lm_output_is_terminal()};
    for (; *headings; headings++)
        lm_grid_add(grid, g_strdup(*headings + (**headings == '>')));
    return grid;
}

void lm_grid_add(struct lm_grid *grid, char *text)
{
    g_autoptr(GString) cell = g_string_new(NULL);
    lm_text_append_tsv(cell, text);
    g_ptr_array_add(grid->cells, lm_text_printable(cell->str));
    g_free(text);
}

void lm_grid_add_json(struct lm_grid *grid, const cJSON *row, const char *key)
{
    lm_grid_add(grid, lm_json_text(lm_json_get(row, key), ","));
}

static int display_width(const char *text)
{
    int width = 0;
    for (; *text; text = g_utf8_next_char(text)) {
        gunichar c = g_utf8_get_char(text);
        width += g_unichar_iszerowidth(c) ? 0 : 1 + g_unichar_iswide(c);
    }
    return width;
}

static void print_aligned(const struct lm_grid *grid)
{
    char **cells = (char **)grid->cells->pdata;
    g_autofree int *widths = g_new0(int, grid->columns);
    for (guint i = grid->columns; i < grid->cells->len; i++) {
        guint column = i % grid->columns;
        int width = *cells[i] ? MAX(display_width(cells[i]), display_width(cells[column])) : 0;
        widths[column] = MAX(widths[column], width);
    }
    g_autoptr(GString) line = g_string_new(NULL);
    for (guint i = 0; i < grid->cells->len; i++) {
        guint column = i % grid->columns;
        if (widths[column] > 0) {
            int padding = widths[column] - display_width(cells[i]);
            int before = grid->headings[column][0] == '>' ? padding : 0;
            g_string_append_printf(line, "%*s%s%*s  ", before, "", cells[i], padding - before, "");
        }
        if (column == grid->columns - 1 && line->len > 0) {
            puts(g_strchomp(line->str));
            g_string_truncate(line, 0);
        }
    }
}

void lm_grid_finish(struct lm_grid *grid)
{
    if (grid->aligned)
        print_aligned(grid);
    for (guint i = 0; !grid->aligned && i < grid->cells->len; i++)
        printf("%s%c", (char *)grid->cells->pdata[i], (i + 1) % grid->columns ? '\t' : '\n');
    g_ptr_array_unref(grid->cells);
    g_free(grid);
}

/* Progress */

struct lm_progress lm_progress_start(void)
{
    return (struct lm_progress){
        .next_draw_ms = lm_monotonic_ms() + PROGRESS_DELAY_MS,
        .enabled = isatty(STDERR_FILENO) && !lm_text_equal(g_getenv("TERM"), "dumb"),
    };
}

static char *format_amount(uint64_t amount, bool in_bytes)
{
    return in_bytes ? lm_format_size(amount) : g_strdup_printf("%" PRIu64, amount);
}

void lm_progress_show(struct lm_progress *progress, const char *label, uint64_t done,
                      uint64_t total, bool in_bytes)
{
    if (!progress->enabled || lm_monotonic_ms() < progress->next_draw_ms)
        return;
    progress->next_draw_ms = lm_monotonic_ms() + PROGRESS_INTERVAL_MS;
    progress->drawn = true;
    double part = total > 0 ? (double)MIN(done, total) / (double)total : 0;
    g_autofree char *bar = g_strnfill((gsize)(part * BAR_WIDTH), '#');
    g_autofree char *done_text = format_amount(done, in_bytes);
    g_autofree char *total_text = format_amount(total, in_bytes);
    g_autofree char *line = g_strdup_printf("%-10s [%-*s] %3d%%  %s of %s", label, BAR_WIDTH, bar,
                                            (int)(part * 100), done_text, total_text);
    /* A line that wraps can't be redrawn. */
    struct winsize window;
    bool known = ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0;
    fprintf(stderr, "\r%.*s\033[K", known ? window.ws_col - 1 : 79, line);
}

void lm_progress_erase(struct lm_progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}
