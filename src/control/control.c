#include "lakemount/control/control.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

#include "control/command.h"
#include "control/lines.h"
#include "lakemount/base/log.h"
#include "lakemount/base/outcome.h"
#include "lakemount/base/text.h"
#include "lakemount/stage/state.h"

enum {
    OUTCOMES_KEPT = 256,
    LONGEST_ECHOED_WORD = 255,
};

struct lm_control {
    struct lm_publisher *publisher;
    struct lm_dataset *dataset;
    GQueue outcomes; /* this handle's; guarded by the publisher's lock */
    _Atomic uint64_t maintained;

    pthread_mutex_t writing; /* guards the rest; taken before the publisher's lock */
    struct lm_lines *lines;
    int failure;
    GPtrArray *interrupted; /* the words of a line that a signal stopped */
    XXH64_hash_t interrupted_write;
};

struct lm_control *lm_control_open(struct lm_publisher *publisher, struct lm_dataset *dataset)
{
    struct lm_control *control = g_new0(struct lm_control, 1);
    control->publisher = publisher;
    control->dataset = dataset;
    control->lines = lm_lines_new();
    pthread_mutex_init(&control->writing, NULL);
    return control;
}

static void keep_outcome(GQueue *outcomes, const char *line)
{
    g_queue_push_tail(outcomes, g_strdup(line));
    if (outcomes->length > OUTCOMES_KEPT)
        g_free(g_queue_pop_head(outcomes));
}

static void report(struct lm_control *control, const char *line)
{
    /* Warnings are shown to every reader of the mount, and an outcome may quote staged data. */
    lm_log(LM_INFO, "%s: %s", lm_dataset_name(control->dataset), line);
    LM_LOCKED(&control->publisher->lock);
    keep_outcome(&control->outcomes, line);
    keep_outcome(&lm_publisher_activity(control->publisher, control->dataset)->outcomes, line);
}

/* "ok publish sept". words is NULL for a line that could not be read. */
static GString *outcome_heading(const char *verdict, GPtrArray *words, guint count)
{
    GString *line = g_string_new(verdict);
    if (!words)
        return g_string_append(line, " line");
    for (guint i = 0; i < MIN(words->len, count); i++) {
        const char *word = words->pdata[i];
        g_autofree char *start = g_strndup(word, lm_utf8_prefix(word, LONGEST_ECHOED_WORD));
        lm_word_append(g_string_append_c(line, ' '), start);
    }
    return line;
}

static int report_failure(struct lm_control *control, GPtrArray *words, const struct lm_error *err)
{
    g_autoptr(GString) line = outcome_heading("error", words, 2);
    g_string_append_printf(line, ": %s", err->text);
    report(control, line->str);
    return lm_code_errno(err->code);
}

void lm_control_close(struct lm_control *control)
{
    if (!control)
        return;
    if (!control->failure && !control->interrupted && lm_lines_unfinished(control->lines))
        report(control,
               "error line: control was closed in the middle of a line, which was not run; end it "
               "with a newline");
    lm_lines_free(control->lines);
    g_clear_pointer(&control->interrupted, g_ptr_array_unref);
    g_queue_clear_full(&control->outcomes, g_free);
    pthread_mutex_destroy(&control->writing);
    g_free(control);
}

static int run_line(struct lm_control *control, const struct lm_caller *caller, GPtrArray *words)
{
    struct lm_error err;
    struct lm_command command;
    g_autoptr(GString) details = g_string_new(NULL);
    struct lm_request request = {control->publisher, control->dataset, caller, details};
    enum lm_code code = lm_command_parse(words, &command, &err);
    if (code == LM_OK && !command.verb->only_reads)
        code = lm_publisher_check_writable(control->publisher, NULL, &err);
    if (code == LM_OK) {
        code = command.verb->run(&request, &command, &err);
        control->maintained += command.verb->maintain != NULL;
    }
    lm_command_clear(&command);
    if (code != LM_OK)
        return report_failure(control, words, &err);
    /* An echoed KEY=VALUE would read as part of the outcome. */
    bool echoes_key = command.verb->maintain && words->len > 1 && strchr(words->pdata[1], '=');
    g_autoptr(GString) line = outcome_heading("ok", words, echoes_key ? 1 : 2);
    report(control, g_string_append(line, details->str)->str);
    return 0;
}

static int run_lines(struct lm_control *control, const struct lm_caller *caller)
{
    for (;;) {
        struct lm_error err;
        g_autoptr(GPtrArray) words = g_steal_pointer(&control->interrupted);
        if (!words && lm_lines_next(control->lines, &words, &err) != LM_OK)
            return report_failure(control, NULL, &err);
        if (!words)
            return 0;
        int failure = run_line(control, caller, words);
        if (failure == EINTR)
            control->interrupted = g_steal_pointer(&words);
        if (failure)
            return failure;
    }
}

static int take_write(struct lm_control *control, const struct lm_caller *caller, const char *bytes,
                      size_t length)
{
    /* Runtimes answer EINTR by sending the same bytes again, which goes on where they stopped.
     * Anything else is a script's next line, which must not run. */
    struct lm_error err;
    XXH64_hash_t hash = XXH3_64bits(bytes, length);
    if (control->interrupted && hash != control->interrupted_write)
        return ECANCELED;
    if (!control->interrupted && lm_lines_feed(control->lines, bytes, length, &err) != LM_OK)
        return report_failure(control, NULL, &err);
    control->interrupted_write = hash;
    return run_lines(control, caller);
}

int lm_control_write(struct lm_control *control, const struct lm_caller *caller, const char *bytes,
                     size_t length)
{
    LM_LOCKED(&control->writing);
    if (control->failure)
        return control->failure;
    int failure = take_write(control, caller, bytes, length);
    if (failure != EINTR)
        control->failure = failure;
    return failure;
}

uint64_t lm_control_maintained(const struct lm_control *control)
{
    return control->maintained;
}

void lm_control_append_outcomes(struct lm_control *control, GString *out)
{
    LM_LOCKED(&control->publisher->lock);
    const GQueue *outcomes = &control->outcomes;
    if (outcomes->length == 0)
        outcomes = &lm_publisher_activity(control->publisher, control->dataset)->outcomes;
    for (const GList *link = outcomes->head; link; link = link->next)
        g_string_append_printf(out, "%s\n", (const char *)link->data);
}
