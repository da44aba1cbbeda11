#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/interruption.h"
#include "cli/client/mounts.h"
#include "cli/client/outcome.h"
#include "cli/client/usage.h"
#include "cli/commands/stage_copy.h"
#include "lakemount/base/file.h"
#include "lakemount/base/random.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    EXIT_UNKNOWN = 3,
    WATCH_INTERVAL_MS = 100,
};

static _Atomic int interrupting_signal;

struct job {
    bool json;
    bool check_only;
    struct lm_place place;
    char *dataset_path;
    bool must_exist;
    bool made_dataset;
    char *stage; /* its name, once it exists */
    GString *settings;
    struct lm_local_files files;
    struct lm_progress progress;
    atomic_bool answered;
};

static void job_clear(struct job *job)
{
    lm_place_clear(&job->place);
    g_free(job->dataset_path);
    g_free(job->stage);
    g_string_free(job->settings, TRUE);
    lm_local_files_clear(&job->files);
}

/* Preparing */

static enum lm_code find_dataset(struct job *job, const char *path, struct lm_error *err)
{
    enum lm_code code = lm_place_find_dataset(path, &job->place, err);
    if (code == LM_NOT_FOUND) {
        g_autofree char *absolute = g_canonicalize_filename(path, NULL);
        g_autofree char *parent = g_path_get_dirname(absolute);
        struct lm_error missing = *err;
        LM_TRY(lm_place_find(parent, &job->place, err));
        if (job->place.dataset)
            return (*err = missing).code;
        job->place.dataset = g_path_get_basename(absolute);
    } else if (code != LM_OK) {
        return code;
    } else if (job->place.is_version) {
        /* refs/audit or current/day=1 would otherwise replace all of main. */
        return lm_fail(err, LM_INVALID,
                       "%s is in a version, which never changes; name the dataset, %s/%s, and "
                       "choose with branch= or mode=partitions",
                       path, job->place.mountpoint, job->place.dataset);
    }
    job->dataset_path = g_build_filename(job->place.mountpoint, job->place.dataset, NULL);
    return LM_OK;
}

/* DATASET@ID for an input that is the path of a version in a mount; else NULL. */
static char *input_for_path(const char *value)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    struct lm_error ignored;
    if (strstr(value, "://") || !strchr(value, '/') ||
        lm_place_find_version(value, &place, &ignored) != LM_OK || !place.snapshot)
        return NULL;
    return g_strconcat(place.dataset, "@", place.snapshot, NULL);
}

static enum lm_code take_setting(struct job *job, const char *word, struct lm_error *err)
{
    g_autofree char *key = lm_setting_key(word);
    if (!key)
        return lm_fail(err, LM_INVALID,
                       "\"%s\" is not KEY=VALUE; publish takes one directory, then settings such "
                       "as mode=append",
                       word);
    const char *value = word + strlen(key) + 1;
    job->must_exist |= g_str_equal(word, "create=no");
    g_autofree char *input = g_str_equal(key, "input") ? input_for_path(value) : NULL;
    lm_line_add(job->settings, key, input ? input : value);
    return LM_OK;
}

/* A mount knows what the run read from it, but not what it read from the others. */
static void add_inputs_of_other_mounts(struct job *job)
{
    const char *joined = g_getenv("LAKEMOUNT_RUN");
    g_auto(GStrv) mountpoints = g_strsplit(joined ? joined : "", "\n", -1);
    g_autoptr(cJSON) request = lm_client_request("run-inputs");
    for (char **mountpoint = mountpoints; *mountpoint; mountpoint++) {
        g_autoptr(cJSON) answer = NULL;
        struct lm_error err;
        if (g_str_equal(*mountpoint, job->place.mountpoint))
            continue;
        if (lm_client_ask_once(*mountpoint, request, &answer, &err) != LM_OK)
            lm_complain("publish: inputs read from %s are not recorded: %s", *mountpoint, err.text);
        for (const cJSON *input = lm_json_first(answer, "inputs"); input; input = input->next)
            lm_line_add(job->settings, "input", input->valuestring);
    }
}

/* LM_INVALID for a path that exists outside every mount. */
static enum lm_code look_up(const char *path)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    struct lm_error err;
    return lm_place_find(path, &place, &err);
}

static enum lm_code prepare(struct job *job, char **operands, struct lm_error *err)
{
    /* A publish that only removes files needs no directory. */
    bool has_source = access(operands[1], F_OK) == 0 || !g_str_has_prefix(operands[1], "remove=");
    for (char **word = operands + 1 + has_source; *word; word++)
        LM_TRY(take_setting(job, *word, err));
    if (look_up(operands[0]) == LM_INVALID && look_up(operands[1]) == LM_OK)
        return lm_fail(err, LM_INVALID,
                       "%s is not inside a lakemount mount; name the dataset first, and then the "
                       "directory to publish",
                       operands[0]);
    LM_TRY(find_dataset(job, operands[0], err));
    if (has_source)
        LM_TRY(lm_local_files_scan(operands[1], &job->files, err));
    add_inputs_of_other_mounts(job);
    return LM_OK;
}

/* Publishing */

/* mkdir gives only an errno. NULL if the dataset has no more to say; else g_free it. */
static char *dataset_objection(const struct job *job)
{
    g_autoptr(cJSON) request = lm_client_request("status");
    lm_json_set_string(request, "dataset", job->place.dataset);
    g_autoptr(cJSON) answer = NULL;
    struct lm_error ignored;
    lm_client_ask_once(job->place.mountpoint, request, &answer, &ignored);
    const cJSON *dataset = lm_json_first(answer, "datasets");
    const char *error = lm_json_string(dataset, "error");
    return g_strdup(error ? error : lm_json_string(dataset, "read_only"));
}

static enum lm_code refuse_directory(const struct job *job, const char *what, struct lm_error *err)
{
    int errnum = errno;
    lm_fail_errno(err, errnum, "can't make %s %s", what, job->place.dataset);
    if (errnum == ENOTCONN)
        return lm_fail(err, err->code, "the mount's daemon has died; unmount it and mount again");
    if (errnum == EACCES || errnum == EPERM)
        return lm_fail(err, err->code, "%s; only the mounting user and writers= may publish",
                       err->text);
    g_autofree char *objection = errnum == EROFS || errnum == EIO ? dataset_objection(job) : NULL;
    if (objection)
        return lm_fail(err, err->code, "%s", objection);
    return lm_fail(err, err->code, "%s; %s/.lakemount/errors may say more", err->text,
                   job->place.mountpoint);
}

static enum lm_code refuse_dataset(const struct job *job, struct lm_error *err)
{
    refuse_directory(job, "the dataset", err);
    g_autoptr(cJSON) request = lm_client_request("check-name");
    lm_json_set_string(request, "dataset", job->place.dataset);
    g_autoptr(cJSON) answer = NULL;
    struct lm_error objection;
    if (lm_client_ask_once(job->place.mountpoint, request, &answer, &objection) != LM_OK)
        return lm_fail(err, err->code, "%s", objection.text);
    return err->code;
}

static enum lm_code fill_stage(struct job *job, struct lm_error *err)
{
    if (access(job->dataset_path, F_OK) != 0) {
        if (job->must_exist)
            return lm_fail(
                err, LM_NOT_FOUND,
                "the dataset does not exist, and create=no forbids making it; check its name");
        job->made_dataset = mkdir(job->dataset_path, 0777) == 0;
        if (!job->made_dataset && errno != EEXIST)
            return refuse_dataset(job, err);
    }
    g_autofree char *name = g_strdup_printf("publish-%.13s", lm_uuid_random().text);
    g_autofree char *path = g_build_filename(job->dataset_path, "staging", name, NULL);
    if (mkdir(path, 0700) != 0)
        return refuse_directory(job, "a stage in", err);
    job->stage = g_steal_pointer(&name);
    return lm_copy_to_stage(&job->files, path, &job->progress, &interrupting_signal, err);
}

static void *watch_upload(void *context)
{
    struct job *job = context;
    LM_SCOPED_FD int fd = -1;
    struct lm_error err;
    if (lm_client_open(job->place.mountpoint, &fd, &err) != LM_OK)
        return NULL;
    g_autoptr(cJSON) request = lm_client_request("stage");
    lm_json_set_string(request, "dataset", job->place.dataset);
    lm_json_set_string(request, "stage", job->stage);
    while (!job->answered) {
        g_autoptr(cJSON) status = NULL;
        if (lm_client_ask(fd, request, &status, &err) != LM_OK)
            break;
        int64_t total = lm_json_int(status, "bytes_total", 0);
        lm_progress_show(&job->progress, total > 0 ? "uploading" : "checking",
                         lm_json_int(status, "bytes_sent", 0),
                         total > 0 ? (uint64_t)total : job->files.bytes, true);
        lm_sleep_ms(WATCH_INTERVAL_MS, &err);
    }
    return NULL;
}

static char *control_line(const struct job *job)
{
    return g_strconcat(job->check_only ? "check " : "publish ", job->stage, job->settings->str,
                       NULL);
}

static enum lm_code commit_stage(struct job *job, char **outcome, struct lm_error *err)
{
    if (interrupting_signal)
        return lm_fail(err, LM_CANCELLED, "interrupted");
    pthread_t watcher;
    bool watching = job->progress.enabled &&
                    lm_thread_start(&watcher, "progress", watch_upload, job, err) == LM_OK;
    g_autofree char *line = control_line(job);
    enum lm_code code = lm_client_control(job->dataset_path, line, outcome, err);
    job->answered = true;
    if (watching)
        pthread_join(watcher, NULL);
    return code;
}

static void remove_leftovers(const struct job *job)
{
    g_autofree char *line = job->stage ? g_strconcat("abort ", job->stage, NULL) : NULL;
    g_autofree char *outcome = NULL;
    struct lm_error err;
    if (line && lm_client_control(job->dataset_path, line, &outcome, &err) != LM_OK)
        lm_complain("publish: %s/staging/%s is left behind: %s", job->dataset_path, job->stage,
                    err.text);
    /* Fails, as it should, if someone else has staged or published there meanwhile. */
    if (job->made_dataset)
        rmdir(job->dataset_path);
}

static void on_signal(int number)
{
    interrupting_signal = number;
}

/* Reporting */

static void report_success(const struct job *job, const char *outcome)
{
    g_autoptr(cJSON) report = lm_outcome_parse(job->place.dataset, outcome);
    if (job->json) {
        lm_print_json(report);
        return;
    }
    lm_outcome_print_notes(report);
    if (job->check_only) {
        for (const cJSON *fact = lm_json_get(report, "notes")->next; fact; fact = fact->next)
            lm_say("%s: %s", fact->string, fact->valuestring);
        return;
    }
    if (lm_json_string(report, "types"))
        lm_complain("note: the types chosen are %s", lm_json_string(report, "types"));
    int64_t removed = lm_json_int(report, "removed", 0);
    if (lm_json_get(report, "unchanged"))
        lm_complain("note: the dataset already holds these bytes; nothing was committed");
    else if (removed > 0 && lm_text_equal(lm_json_string(report, "mode"), "replace"))
        lm_complain(
            "note: the replace removed %s of the last version; %s", lm_count_files(removed).text,
            lm_json_get(report, "converted") ? "mode=append would keep their rows"
                                             : "mode=update would keep those that were not staged");
    /* A mistyped name makes a dataset too. */
    if (job->made_dataset && lm_output_is_terminal())
        lm_complain("note: %s is a new dataset", job->place.dataset);
    lm_say("%s", lm_json_string(report, "snapshot"));
}

static int report_unknown(const struct job *job, const struct lm_error *err)
{
    g_autofree char *line = control_line(job);
    g_autofree char *control = g_build_filename(job->dataset_path, "control", NULL);
    g_autofree char *quoted_line = g_shell_quote(line);
    g_autofree char *quoted_control = g_shell_quote(control);
    g_autofree char *settle =
        g_strdup_printf("printf '%%s\\n' %s > %s", quoted_line, quoted_control);
    lm_complain("publish: %s", err->text);
    lm_complain("the version may or may not have been committed, and its stage is kept. Do not "
                "publish again; once the mount is healthy, this settles it and never commits "
                "twice: %s",
                settle);
    if (job->json) {
        g_autoptr(cJSON) report = cJSON_CreateObject();
        lm_json_set_string(report, "error", err->text);
        lm_json_set_string(report, "stage", job->stage);
        lm_json_set_string(report, "settle", settle);
        lm_print_json(report);
    }
    return EXIT_UNKNOWN;
}

static int publish(struct job *job)
{
    lm_catch_interruption(on_signal);
    job->progress = lm_progress_start();
    g_autofree char *outcome = NULL;
    struct lm_error err;
    enum lm_code code = fill_stage(job, &err);
    if (code == LM_OK)
        code = commit_stage(job, &outcome, &err);
    lm_progress_erase(&job->progress);
    if (code == LM_UNKNOWN && !job->check_only)
        return report_unknown(job, &err);
    if (code != LM_OK || job->check_only)
        remove_leftovers(job);
    if (code == LM_OK) {
        report_success(job, outcome);
        return LM_EXIT_OK;
    }
    lm_error_wrap(&err, "%s was not published", job->place.dataset);
    lm_trouble(&err, job->json);
    if (interrupting_signal)
        raise(interrupting_signal);
    return LM_EXIT_FAILURE;
}

static const char description[] =
    "Copy DIR, or one file, into a stage and publish it as the next version of DATASET, which\n"
    "is made if it is new. Prints the snapshot's id. A failure leaves nothing behind.\n"
    "\n"
    "Settings:\n"
    "  mode=replace|append|update|partitions\n"
    "                                   How the files join what is there\n"
    "  remove=PATH                      With append or update: also take this out; may be\n"
    "                                   repeated, and may stand in place of DIR\n"
    "  convert=yes                      Turn CSV, JSON Lines, ORC and more into a table's rows\n"
    "  deep=yes                         Check the contract on every value, and on old keys\n"
    "  if-changed=yes  create=no        Commit nothing for the same bytes; make no new dataset\n"
    "  files=N  expect=ID               Refuse unless there are N files, or the branch is at ID\n"
    "  branch=NAME                      Commit to a branch, to audit before release\n"
    "  message=TEXT  code=TEXT          Recorded in the version\n"
    "  input=DATASET@ID|PATH|URI        What it was made from; may be repeated\n"
    "  kind=table|files  partition=...  For a first publish\n"
    "  force=yes  empty=yes             Allow a base that has moved, or no files\n"
    "  evolve=yes  breaking=yes         Allow new columns, or a breaking contract\n";

int lm_command_publish(int argc, char **argv)
{
    __attribute__((cleanup(job_clear))) struct job job = {.settings = g_string_new(NULL)};
    const struct lm_option options[] = {
        {"--check", .help = "Make every check, and commit nothing", .flag = &job.check_only},
        {"--json", .help = "Print JSON, with ids as strings", .flag = &job.json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "publish",
        .operands = "DATASET DIR [KEY=VALUE...]",
        .description = description,
        .exit_statuses = "  0  published\n  1  refused; nothing was committed\n"
                         "  2  a bad argument or path\n"
                         "  3  the outcome is unknown; the message says how to settle it\n",
        .examples = "  lakemount publish /mnt/lake/sales.orders out/ message='September recount'\n"
                    "  lakemount publish /mnt/lake/sales.orders late/ mode=append files=2\n",
        .options = options,
        .min_operands = 2,
        .max_operands = UINT_MAX,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    struct lm_error err;
    if (prepare(&job, operands, &err) != LM_OK)
        return lm_trouble(&err, job.json);
    return publish(&job);
}
