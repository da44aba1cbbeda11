#include <inttypes.h>
#include <string.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"

enum {
    ERRORS_LIMIT = 16 << 20,
    ERRORS_SHOWN = 5,
};

static const char *const headings[] = {"DATASET",   "STATE",  "VERSION", ">AGE",
                                       "FRESHNESS", "STAGES", "NOTE",    NULL};

/* Read as a file, so that its permissions decide who sees it. */
static cJSON *recent_errors(const char *mountpoint)
{
    cJSON *errors = cJSON_CreateArray();
    g_autofree char *path = g_build_filename(mountpoint, ".lakemount", "errors", NULL);
    g_autoptr(GString) text = NULL;
    struct lm_error err;
    if (lm_file_read(path, ERRORS_LIMIT, &text, &err) != LM_OK)
        return errors;
    g_auto(GStrv) lines = g_strsplit(text->str, "\n", -1);
    for (char **line = lines; *line; line++) {
        if (**line)
            cJSON_AddItemToArray(errors, cJSON_CreateString(*line));
    }
    return errors;
}

static enum lm_code fetch_status(const char *path, cJSON **report, struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find(path, &place, err));
    g_autoptr(cJSON) request = lm_client_request("status");
    lm_json_set_string(request, "dataset", place.dataset);
    LM_TRY(lm_client_ask_all(place.mountpoint, request, "datasets", report, err));
    lm_json_set_string(*report, "mountpoint", place.mountpoint);
    lm_json_set(*report, "errors", recent_errors(place.mountpoint));
    return LM_OK;
}

static char *show_stages(const cJSON *dataset)
{
    GString *text = g_string_new(NULL);
    for (const cJSON *stage = lm_json_first(dataset, "stages"); stage; stage = stage->next) {
        g_string_append_printf(text, "%s%s (%s)", text->len ? ", " : "",
                               lm_json_string(stage, "name"), lm_json_string(stage, "state"));
    }
    int64_t others = lm_json_int(dataset, "other_stages", 0);
    if (others > 0)
        g_string_append_printf(text, "%s%" PRId64 " of other users", text->len ? ", " : "", others);
    return g_string_free(text, FALSE);
}

/* A terminal gets each note's topic here, and its text below the table. */
static char *show_notes(const cJSON *dataset)
{
    const char *error = lm_json_string(dataset, "error");
    const char *caveat = lm_json_string(dataset, "caveat");
    bool terminal = lm_output_is_terminal();
    GString *text = g_string_new(error);
    if (caveat && !error)
        g_string_printf(text, "guessed%s%s", terminal ? "" : ": ", terminal ? "" : caveat);
    for (const cJSON *note = lm_json_first(dataset, "notes"); note; note = note->next) {
        g_string_append_printf(text, "%s%.*s", text->len ? "; " : "",
                               (int)strcspn(note->valuestring, terminal ? ":" : ""),
                               note->valuestring);
    }
    return g_string_free(text, FALSE);
}

static void explain_notes(const cJSON *datasets)
{
    for (const cJSON *row = datasets->child; row; row = row->next) {
        for (const cJSON *note = lm_json_first(row, "notes"); note; note = note->next)
            lm_say("%s: %s", lm_json_string(row, "dataset"), note->valuestring);
    }
}

/* A whole warehouse is often guessed alike, so a terminal gets the reason once. */
static void explain_guesses(const cJSON *datasets)
{
    for (const cJSON *row = datasets->child; row; row = row->next) {
        if (lm_json_string(row, "caveat") && !lm_json_string(row, "error")) {
            lm_say("guessed: this may not be the table's true state; \"lakemount log\" says why");
            return;
        }
    }
}

static void print_errors(const cJSON *report)
{
    const cJSON *errors = lm_json_get(report, "errors");
    int count = cJSON_GetArraySize(errors);
    if (count > 0)
        lm_say("%s", "");
    if (count > 0)
        lm_say("Latest of %d in %s/.lakemount/errors:", count,
               lm_json_string(report, "mountpoint"));
    for (int i = MAX(0, count - ERRORS_SHOWN); i < count; i++)
        lm_say("  %s", cJSON_GetArrayItem(errors, i)->valuestring);
}

static void print_status(const cJSON *report)
{
    const cJSON *datasets = lm_json_get(report, "datasets");
    bool terminal = lm_output_is_terminal();
    if (terminal)
        lm_say("%s on %s%s", lm_json_string(report, "source"), lm_json_string(report, "mountpoint"),
               datasets->child ? "" : " has no datasets");
    struct lm_grid *grid = lm_grid_new(headings);
    for (const cJSON *row = datasets->child; row; row = row->next) {
        lm_grid_add_json(grid, row, "dataset");
        lm_grid_add_json(grid, row, "state");
        lm_grid_add_json(grid, row, "snapshot");
        lm_grid_add(grid, lm_show_age(lm_json_int(row, "age_seconds", -1)));
        lm_grid_add_json(grid, row, "freshness");
        lm_grid_add(grid, show_stages(row));
        lm_grid_add(grid, show_notes(row));
    }
    lm_grid_finish(grid);
    if (terminal) {
        explain_guesses(datasets);
        explain_notes(datasets);
        print_errors(report);
    }
}

static bool is_healthy(const cJSON *report)
{
    for (const cJSON *row = lm_json_first(report, "datasets"); row; row = row->next) {
        const char *state = lm_json_string(row, "state");
        if (lm_text_equal(state, "stale") || lm_text_equal(state, "broken"))
            return false;
    }
    return true;
}

int lm_command_status(int argc, char **argv)
{
    bool json = false;
    const struct lm_option options[] = {
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "status",
        .operands = "[MOUNTPOINT | DATASET]",
        .description = "Load each dataset afresh, and show its version, its age against its "
                       "contract's freshness,\nits stages and its errors. The default is the "
                       "working directory.\n",
        .exit_statuses = "  0  all is well\n  1  a dataset is stale or broken\n"
                         "  2  the mount could not be asked\n",
        .examples = "  lakemount status /mnt/lake\n"
                    "  lakemount status /mnt/lake/sales.orders && make report\n",
        .options = options,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(cJSON) report = NULL;
    struct lm_error err;
    if (fetch_status(operands[0] ? operands[0] : ".", &report, &err) != LM_OK)
        return lm_trouble(&err, json);
    bool healthy = is_healthy(report);
    cJSON_AddBoolToObject(report, "ok", healthy);
    if (json)
        lm_print_json(report);
    else
        print_status(report);
    return healthy ? LM_EXIT_OK : LM_EXIT_FAILURE;
}
