#include "lakemount/base/log.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <syslog.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/metrics.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    RECENT_COUNT = 200,
    REPEAT_WINDOW_MS = 10000,
    TO_SYSLOG = -1
};

static const char *const level_names[] = {"error", "warning", "info", "debug"};
static int log_fd = STDERR_FILENO;
static enum lm_level log_threshold = LM_INFO;

static pthread_mutex_t recent_lock = PTHREAD_MUTEX_INITIALIZER;
static struct problem {
    int64_t time_ms;
    enum lm_level level;
    char *text;
} recent[RECENT_COUNT];
static size_t recent_next;

LM_COUNTER(errors_logged, "lakemount_errors_total", "Errors met, repeats included.")

enum lm_code lm_log_open(const char *target, enum lm_level threshold, struct lm_error *err)
{
    log_threshold = threshold;
    if (lm_text_equal(target, "stderr")) {
        log_fd = STDERR_FILENO;
    } else if (lm_text_equal(target, "syslog")) {
        openlog("lakemount", LOG_PID, LOG_DAEMON);
        log_fd = TO_SYSLOG;
    } else {
        int fd = open(target, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
        if (fd < 0)
            return lm_fail_errno(
                err, errno, "log= needs stderr, syslog or a writable file; cannot open %s", target);
        log_fd = fd;
    }
    return LM_OK;
}

/* Returns false for a repeat. */
static bool remember(enum lm_level level, int64_t now, const char *text)
{
    LM_LOCKED(&recent_lock);
    for (size_t i = 0; i < RECENT_COUNT; i++) {
        if (now - recent[i].time_ms < REPEAT_WINDOW_MS && lm_text_equal(recent[i].text, text))
            return false;
    }
    g_free(recent[recent_next].text);
    recent[recent_next] = (struct problem){now, level, g_strdup(text)};
    recent_next = (recent_next + 1) % RECENT_COUNT;
    return true;
}

static void append_line(GString *out, int64_t time_ms, enum lm_level level, const char *text)
{
    g_string_append_printf(out, "%s %s: %s\n", lm_time_format(time_ms).text, level_names[level],
                           text);
}

void lm_log(enum lm_level level, const char *format, ...)
{
    static const int priorities[] = {LOG_ERR, LOG_WARNING, LOG_INFO, LOG_DEBUG};
    if (level > log_threshold && level > LM_WARNING)
        return;
    va_list args;
    va_start(args, format);
    g_autofree char *raw = g_strdup_vprintf(format, args);
    va_end(args);
    g_autofree char *text = lm_text_printable(raw);
    int64_t now = lm_time_now_ms();

    lm_metric_add(&errors_logged, level == LM_ERROR);
    if ((level <= LM_WARNING && !remember(level, now, text)) || level > log_threshold)
        return;
    if (log_fd == TO_SYSLOG) {
        syslog(priorities[level], "%s", text);
        return;
    }
    g_autoptr(GString) line = g_string_new(NULL);
    append_line(line, now, level, text);
    lm_write_all(log_fd, line->str, line->len);
}

void lm_log_append_recent(GString *out)
{
    LM_LOCKED(&recent_lock);
    for (size_t i = 0; i < RECENT_COUNT; i++) {
        const struct problem *problem = &recent[(recent_next + i) % RECENT_COUNT];
        if (problem->text)
            append_line(out, problem->time_ms, problem->level, problem->text);
    }
}
