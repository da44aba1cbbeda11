/* expire, gc, compact, drop, rename, set and unset. Each sends one line to a dataset's control
 * file, and reports the outcome. */
#include "cli/commands/maintain.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/outcome.h"
#include "cli/client/output.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    EXIT_UNKNOWN = 3,
    WATCH_INTERVAL_MS = 100,
};

struct task {
    const struct lm_maintenance_command *command;
    bool json;
    const char *mountpoint;
    const char *dataset;
    GString *line;
    struct lm_progress progress;
    atomic_bool answered;
};

static void *watch(void *context)
{
    struct task *task = context;
    LM_SCOPED_FD int fd = -1;
    struct lm_error err;
    if (lm_client_open(task->mountpoint, &fd, &err) != LM_OK)
        return NULL;
    g_autoptr(cJSON) request = lm_client_request("progress");
    lm_json_set_string(request, "dataset", task->dataset);
    while (!task->answered) {
        g_autoptr(cJSON) status = NULL;
        if (lm_client_ask(fd, request, &status, &err) != LM_OK)
            break;
        const char *phase = lm_json_string(status, "phase");
        int64_t done = lm_json_int(status, "done", 0);
        if (phase)
            lm_progress_show(&task->progress, phase, done, lm_json_int(status, "total", 0) ?: done,
                             false);
        lm_sleep_ms(WATCH_INTERVAL_MS, &err);
    }
    return NULL;
}

static enum lm_code send_line(struct task *task, cJSON **facts, struct lm_error *err)
{
    task->progress = lm_progress_start();
    task->answered = false;
    pthread_t watcher;
    bool watching =
        task->progress.enabled && lm_thread_start(&watcher, "progress", watch, task, err) == LM_OK;
    g_autofree char *path = g_build_filename(task->mountpoint, task->dataset, NULL);
    g_autofree char *outcome = NULL;
    enum lm_code code = lm_client_control(path, task->line->str, &outcome, err);
    task->answered = true;
    if (watching)
        pthread_join(watcher, NULL);
    lm_progress_erase(&task->progress);
    if (code == LM_OK)
        *facts = lm_outcome_parse(task->dataset, outcome);
    return code;
}

static void print_facts(const struct task *task, const cJSON *facts)
{
    lm_outcome_print_notes(facts);
    bool dry_run = lm_json_get(facts, "dry-run") != NULL;
    g_autofree char *summary = task->command->summarize(facts, dry_run);
    lm_say("%s: %s", task->dataset, summary);
    for (const cJSON *id = lm_json_first(facts, "ids"); id; id = id->next)
        lm_say("  snapshot %s", id->valuestring);
    int64_t unlisted = lm_json_int(facts, "objects", 0);
    for (const cJSON *item = lm_json_first(facts, "examples"); item; item = item->next, unlisted--)
        lm_say("  %s", item->valuestring);
    if (dry_run && unlisted > 0)
        lm_say("  and %" PRId64 " more objects", unlisted);
}

static int run_on_dataset(struct task *task)
{
    g_autoptr(cJSON) facts = NULL;
    struct lm_error err;
    if (send_line(task, &facts, &err) != LM_OK) {
        lm_error_wrap(&err, "%s %s", task->command->usage.name, task->dataset);
        lm_trouble(&err, task->json);
        return err.code == LM_UNKNOWN ? EXIT_UNKNOWN : LM_EXIT_FAILURE;
    }
    if (task->json)
        lm_print_json(facts);
    else
        print_facts(task, facts);
    return LM_EXIT_OK;
}

/* Gives the dataset's row of the report. */
static cJSON *expire_by_rule(struct task *task)
{
    cJSON *facts = NULL;
    struct lm_error err;
    if (send_line(task, &facts, &err) != LM_OK) {
        lm_complain("expire %s: %s", task->dataset, err.text);
        facts = cJSON_CreateObject();
        lm_json_set_string(facts, "dataset", task->dataset);
        lm_json_set_string(facts, "error", err.text);
    } else if (!task->json && !lm_text_equal(lm_json_string(facts, "rule"), "none")) {
        print_facts(task, facts);
    }
    return facts;
}

static int run_on_mount(struct task *task)
{
    g_autoptr(cJSON) request = lm_client_request("datasets");
    g_autoptr(cJSON) listing = NULL;
    struct lm_error err;
    if (lm_client_ask_all(task->mountpoint, request, "datasets", &listing, &err) != LM_OK)
        return lm_trouble(&err, task->json);
    lm_line_add(task->line, "if-rule", "yes");
    g_autoptr(cJSON) report = cJSON_CreateObject();
    cJSON *rows = lm_json_set(report, "datasets", cJSON_CreateArray());
    int status = LM_EXIT_OK;
    int64_t without_rule = 0;
    int64_t bytes = 0;
    for (const cJSON *name = lm_json_first(listing, "datasets"); name; name = name->next) {
        task->dataset = name->valuestring;
        cJSON *facts = expire_by_rule(task);
        cJSON_AddItemToArray(rows, facts);
        without_rule += lm_text_equal(lm_json_string(facts, "rule"), "none");
        bytes += lm_json_int(facts, "bytes", 0);
        if (lm_json_get(facts, "error"))
            status = LM_EXIT_FAILURE;
    }
    lm_json_set_int(report, "bytes", bytes);
    if (task->json)
        lm_print_json(report);
    else if (without_rule > 0)
        lm_complain("note: datasets with no retention rule were left alone: %" PRId64,
                    without_rule);
    return status;
}

/* A path inside a dataset is refused, since its writer may mean only that part. */
static enum lm_code find_target(const struct task *task, const char *path, struct lm_place *place,
                                struct lm_error *err)
{
    LM_TRY(task->command->takes_mount ? lm_place_find(path, place, err)
                                      : lm_place_find_dataset(path, place, err));
    g_autofree char *whole = g_build_filename(place->mountpoint, place->dataset, NULL);
    struct stat given;
    struct stat meant;
    if (stat(path, &given) == 0 && stat(whole, &meant) == 0 && given.st_ino == meant.st_ino)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "%s works on a whole dataset, and %s is only part of %s",
                   task->command->usage.name, path, whole);
}

static enum lm_code add_words(struct task *task, char **words, struct lm_error *err)
{
    for (char **word = words; *word; word++) {
        if (strpbrk(*word, "\r\n"))
            return lm_fail(err, LM_INVALID, "an argument has a line break; leave it out");
        if (!task->dataset && !g_str_has_prefix(*word, "dry-run=") &&
            !g_str_has_prefix(*word, "force="))
            return lm_fail(err, LM_INVALID,
                           "a whole mount is expired by each dataset's own rule; name a dataset to "
                           "give it %s",
                           *word);
        g_autofree char *quoted = g_shell_quote(*word);
        g_string_append_printf(task->line, " %s", quoted);
    }
    return LM_OK;
}

static bool says_yes(char **words, const char *key)
{
    g_autofree char *yes = g_strconcat(key, "=yes", NULL);
    g_autofree char *also = g_strconcat(key, "=true", NULL);
    return g_strv_contains((const char **)words, yes) ||
           g_strv_contains((const char **)words, also);
}

static enum lm_code confirm_drop(const char *dataset, bool purges, struct lm_error *err)
{
    if (!isatty(STDIN_FILENO))
        return lm_fail(err, LM_INVALID, "there is no terminal to ask on; add --yes to drop %s",
                       dataset);
    g_autofree char *shown = lm_text_printable(dataset);
    fprintf(stderr, "This drops %s%s.\nType its name to go on: ", shown,
            purges ? ", and deletes every version of its data for good" : ", and keeps its files");
    char answer[NAME_MAX + 8];
    if (fgets(answer, sizeof answer, stdin) && g_str_equal(g_strstrip(answer), dataset))
        return LM_OK;
    return lm_fail(err, LM_CANCELLED, "that is not the dataset's name; nothing was dropped");
}

int lm_maintenance_main(const struct lm_maintenance_command *command, int argc, char **argv)
{
    g_autoptr(GString) line = g_string_new(command->usage.name);
    struct task task = {.command = command, .line = line};
    bool confirmed = false;
    struct lm_option options[] = {
        {"--json", .help = "Print JSON, with ids as strings", .flag = &task.json},
        {command->asks ? "--yes" : NULL, .help = "Do not ask for the name", .flag = &confirmed},
        {0},
    };
    struct lm_usage usage = command->usage;
    usage.options = options;
    usage.max_operands = UINT_MAX;
    usage.exit_statuses = "  0  done\n  1  refused, or not finished\n  2  a bad argument or path\n"
                          "  3  the outcome is unknown; repeat the command\n";
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    LM_SCOPED_PLACE struct lm_place place = {0};
    struct lm_error err;
    if (find_target(&task, operands[0], &place, &err) != LM_OK)
        return lm_trouble(&err, task.json);
    task.mountpoint = place.mountpoint;
    task.dataset = place.dataset;
    if (add_words(&task, operands + 1, &err) != LM_OK)
        return lm_trouble(&err, task.json);
    if (command->asks && !confirmed && !says_yes(operands + 1, "dry-run") &&
        confirm_drop(task.dataset, says_yes(operands + 1, "purge"), &err) != LM_OK) {
        lm_trouble(&err, task.json);
        return err.code == LM_CANCELLED ? LM_EXIT_FAILURE : LM_EXIT_TROUBLE;
    }
    return task.dataset ? run_on_dataset(&task) : run_on_mount(&task);
}
