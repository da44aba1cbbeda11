#include <sys/wait.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "cli/run/record.h"
#include "cli/run/supervisor.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"
#include "lakemount/stage/stage.h"

/* As env and timeout have it, so that the command's own statuses stay its own. */
enum {
    EXIT_RUN_FAILED = 125
};

/* No handle stays open meanwhile, so a long run does not keep every mount from unmounting. */
struct run {
    const char *record_path;
    const char *replay_path;
    const char *tag;
    bool json;
    GPtrArray *chosen;
    GPtrArray *joined; /* mount points */
    cJSON *replay;     /* its snapshots gain "found" or "problem" as mounts answer */
    cJSON *record;
    bool failed;
};

static void run_clear(struct run *run)
{
    g_ptr_array_unref(run->chosen);
    g_ptr_array_unref(run->joined);
    cJSON_Delete(run->replay);
    cJSON_Delete(run->record);
}

static void fail_run(struct run *run, const char *reason)
{
    lm_complain("run: %s", reason);
    run->failed = true;
}

/* A mount takes the first answer for each ref, so those that it gave itself go first. */
static GPtrArray *replay_order(const struct run *run, const char *mountpoint)
{
    GPtrArray *rows = g_ptr_array_new();
    int own = 0;
    for (cJSON *row = lm_json_first(run->replay, "snapshots"); row; row = row->next) {
        bool is_own = lm_text_equal(lm_json_string(row, "mountpoint"), mountpoint);
        g_ptr_array_insert(rows, is_own ? own++ : -1, row);
    }
    return rows;
}

static void note_replay_answers(const GPtrArray *rows, const cJSON *answer, const char *mountpoint)
{
    const cJSON *problem = cJSON_GetArrayItem(lm_json_get(answer, "problems"), 0);
    for (guint i = 0; i < rows->len && problem; i++, problem = problem->next) {
        cJSON *row = rows->pdata[i];
        if (!cJSON_IsString(problem))
            lm_json_set(row, "found", cJSON_CreateTrue());
        else if (!lm_json_get(row, "problem") ||
                 lm_text_equal(lm_json_string(row, "mountpoint"), mountpoint))
            lm_json_set_string(row, "problem", problem->valuestring);
    }
}

static bool is_out_of_reach(enum lm_code code)
{
    return code == LM_NOT_FOUND || code == LM_DENIED || code == LM_CANCELLED;
}

static enum lm_code join_mount(struct run *run, const char *mountpoint, struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    /* What this process can't reach, the command can't read. */
    if (lm_client_open(mountpoint, &fd, err) != LM_OK)
        return is_out_of_reach(err->code) ? LM_OK : err->code;
    g_autoptr(cJSON) request = lm_client_request("begin-run");
    g_autoptr(GPtrArray) rows = replay_order(run, mountpoint);
    cJSON *replay = run->replay ? lm_json_set(request, "replay", cJSON_CreateArray()) : NULL;
    for (guint i = 0; i < rows->len; i++)
        cJSON_AddItemToArray(replay, cJSON_Duplicate(rows->pdata[i], true));
    g_autoptr(cJSON) answer = NULL;
    enum lm_code code = lm_client_ask(fd, request, &answer, err);
    /* One daemon may be bound in several places. */
    if (code == LM_EXISTS)
        return LM_OK;
    if (code != LM_OK)
        return lm_error_wrap(err, "%s", mountpoint);
    note_replay_answers(rows, answer, mountpoint);
    g_ptr_array_add(run->joined, g_strdup(mountpoint));
    return LM_OK;
}

static enum lm_code check_replayable(const struct run *run, struct lm_error *err)
{
    for (const cJSON *row = lm_json_first(run->replay, "snapshots"); row; row = row->next) {
        const char *problem = lm_json_string(row, "problem");
        if (!lm_json_get(row, "found"))
            return lm_fail(err, LM_NOT_FOUND, "can't replay %s from %s: %s",
                           lm_json_string(row, "dataset"), run->replay_path,
                           problem ? problem : "no lakemount mount is in reach");
    }
    return LM_OK;
}

static enum lm_code begin(struct run *run, struct lm_error *err)
{
    if (run->tag)
        LM_TRY(lm_name_check("tag", run->tag, err));
    if (run->replay_path)
        LM_TRY(lm_run_record_read(run->replay_path, &run->replay, err));
    if (run->record_path)
        LM_TRY(lm_run_record_check_writable(run->record_path, err));
    LM_TRY(lm_supervisor_prepare(err));
    g_autoptr(GPtrArray) mountpoints = NULL;
    LM_TRY(lm_mounts_choose(run->chosen, &mountpoints, err));
    for (guint i = 0; i < mountpoints->len; i++)
        LM_TRY(join_mount(run, mountpoints->pdata[i], err));
    LM_TRY(check_replayable(run, err));
    if (run->joined->len == 0)
        return lm_fail(err, LM_NOT_FOUND,
                       "no lakemount mount is in reach, so nothing would be pinned; mount first");

    /* Tells "lakemount publish" where to ask what the run has read. */
    g_ptr_array_add(run->joined, NULL);
    g_autofree char *joined = g_strjoinv("\n", (char **)run->joined->pdata);
    g_ptr_array_remove_index(run->joined, run->joined->len - 1);
    g_setenv("LAKEMOUNT_RUN", joined, TRUE);
    return LM_OK;
}

static void leave_mount(struct run *run, const char *mountpoint)
{
    LM_SCOPED_FD int fd = -1;
    struct lm_error err;
    if (lm_client_open(mountpoint, &fd, &err) != LM_OK) {
        if (run->record_path || run->tag)
            lm_complain("run: %s went away; whatever was read there is not recorded", mountpoint);
        return;
    }
    g_autoptr(cJSON) request = lm_client_request("end-run");
    g_autoptr(cJSON) answer = NULL;
    if (lm_client_ask(fd, request, &answer, &err) != LM_OK) {
        if (err.code == LM_NOT_FOUND)
            lm_fail(&err, err.code, "mounted again during the run, and not pinned from then on");
        lm_error_wrap(&err, "%s", mountpoint);
        fail_run(run, err.text);
        return;
    }
    for (const cJSON *row = lm_json_first(answer, "refusals"); row; row = row->next)
        fail_run(run, row->valuestring);
    for (cJSON *row = lm_json_first(answer, "snapshots"); row; row = row->next)
        lm_json_set_string(row, "mountpoint", mountpoint);
    lm_json_move_items(lm_json_get(run->record, "snapshots"), lm_json_get(answer, "snapshots"));
}

static void finish(struct run *run, int wait_status)
{
    for (guint i = 0; i < run->joined->len; i++)
        leave_mount(run, run->joined->pdata[i]);
    if (WIFSIGNALED(wait_status))
        lm_json_set_int(run->record, "signal", WTERMSIG(wait_status));
    else
        lm_json_set_int(run->record, "exit_status", WEXITSTATUS(wait_status));
    struct lm_error err;
    if (run->tag && lm_run_record_tag(run->record, run->tag, &err) != LM_OK)
        fail_run(run, err.text);
    if (run->record_path && lm_run_record_write(run->record_path, run->record, &err) != LM_OK)
        fail_run(run, err.text);
    if (run->json)
        lm_print_json(run->record);
}

static int run_command(struct run *run, char **command)
{
    run->record = lm_run_record_new(command);
    struct lm_error err;
    int wait_status = 0;
    if (begin(run, &err) != LM_OK || lm_supervisor_run(command, &wait_status, &err) != LM_OK) {
        lm_error_wrap(&err, "run");
        lm_trouble(&err, run->json);
        return EXIT_RUN_FAILED;
    }
    finish(run, wait_status);
    int status = lm_supervisor_pass_on(wait_status);
    return status == 0 && run->failed ? EXIT_RUN_FAILED : status;
}

int lm_command_run(int argc, char **argv)
{
    __attribute__((cleanup(run_clear))) struct run run = {
        .chosen = g_ptr_array_new(),
        .joined = g_ptr_array_new_with_free_func(g_free),
    };
    const struct lm_option options[] = {
        {"--record", 0, "FILE", "Write the versions that were read to FILE",
         .value = &run.record_path},
        {"--tag", 0, "NAME", "Tag those versions, to keep them from expiry", .value = &run.tag},
        {"--replay", 0, "FILE", "Read the versions in FILE, and no others",
         .value = &run.replay_path},
        {"--mount", 0, "DIR", "Pin only this mount; may be repeated", .values = run.chosen},
        {"--json", .help = "Print the record after the command's own output", .flag = &run.json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "run",
        .operands = "-- COMMAND [ARGUMENT...]",
        .description =
            "Run COMMAND so that each current and refs/NAME, in every lakemount mount, keeps its "
            "first\nanswer for it and all its descendants. What it publishes records what it had "
            "read.\n",
        .exit_statuses = "  the command's, or\n"
                         "  125  the run could not be pinned, replayed, recorded or tagged\n"
                         "  126  COMMAND could not be started\n"
                         "  127  COMMAND was not found\n",
        .examples = "  lakemount run --record monday.json --tag report-monday -- ./report.sh\n"
                    "  lakemount run --replay monday.json -- ./report.sh\n",
        .options = options,
        .min_operands = 1,
        .max_operands = UINT_MAX,
        .options_first = true,
        .misuse_status = EXIT_RUN_FAILED,
    };
    int status = 0;
    g_autofree char **command = lm_usage_parse(&usage, argc, argv, &status);
    return command ? run_command(&run, command) : status;
}
