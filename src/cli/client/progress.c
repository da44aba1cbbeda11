/* The progress bar of output.h. */
#include <inttypes.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "cli/client/output.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"

enum {
    PROGRESS_DELAY_MS = 300,
    PROGRESS_INTERVAL_MS = 100,
    BAR_WIDTH = 24,
};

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
