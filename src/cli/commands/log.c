#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"

static const char *const headings[] = {"ID",   "TIME",   "OPERATION", ">FILES", ">ROWS", ">BYTES",
                                       "REFS", "AUTHOR", "MESSAGE",   "NOTES",  NULL};

/* Notes are long and repeat, so a terminal gets numbers, and each text once below the table. */
static char *footnote_marks(const cJSON *notes, GPtrArray *footnotes)
{
    GString *marks = g_string_new(NULL);
    const cJSON *note = NULL;
    cJSON_ArrayForEach(note, notes)
    {
        guint index = footnotes->len;
        if (!g_ptr_array_find_with_equal_func(footnotes, note->valuestring, g_str_equal, &index))
            g_ptr_array_add(footnotes, note->valuestring);
        g_string_append_printf(marks, "[%u]", index + 1);
    }
    return g_string_free(marks, FALSE);
}

static void print_log(const cJSON *log)
{
    const cJSON *snapshots = lm_json_get(log, "snapshots");
    struct lm_grid *grid = lm_grid_new(headings);
    g_autoptr(GPtrArray) footnotes = g_ptr_array_new();
    bool terminal = lm_output_is_terminal();
    for (const cJSON *row = snapshots->child; row; row = row->next) {
        lm_grid_add_json(grid, row, "id");
        lm_grid_add_json(grid, row, "time");
        lm_grid_add_json(grid, row, "operation");
        lm_grid_add_json(grid, row, "files");
        lm_grid_add_json(grid, row, "rows");
        lm_grid_add(grid, lm_show_size(lm_json_int(row, "bytes", -1)));
        lm_grid_add_json(grid, row, "refs");
        lm_grid_add_json(grid, row, "author");
        lm_grid_add_json(grid, row, "message");
        const cJSON *notes = lm_json_get(row, "notes");
        lm_grid_add(grid, terminal ? footnote_marks(notes, footnotes) : lm_json_text(notes, "; "));
    }
    lm_grid_finish(grid);
    for (guint i = 0; i < footnotes->len; i++)
        lm_say("[%u] %s", i + 1, (const char *)footnotes->pdata[i]);
    if (terminal && !snapshots->child)
        lm_say("No version has been published yet.");
    /* With a current version, its row carries this. */
    if (lm_json_get(log, "caveat") && !lm_json_get(log, "current"))
        lm_complain("guessed: %s", lm_json_string(log, "caveat"));
}

static enum lm_code fetch_log(const char *path, const char *limit_text, cJSON **log,
                              struct lm_error *err)
{
    int64_t limit = INT64_MAX;
    if (limit_text && (!lm_parse_int64(limit_text, &limit) || limit < 1))
        return lm_fail(err, LM_INVALID, "log: --limit takes a count, not \"%s\"", limit_text);
    LM_SCOPED_PLACE struct lm_place place = {0};
    LM_TRY(lm_place_find_dataset(path, &place, err));
    g_autoptr(cJSON) request = lm_client_request("log");
    lm_json_set_string(request, "dataset", place.dataset);
    lm_json_set_int(request, "limit", limit);
    return lm_client_ask_all(place.mountpoint, request, "snapshots", log, err);
}

int lm_command_log(int argc, char **argv)
{
    bool json = false;
    const char *limit = NULL;
    const struct lm_option options[] = {
        {"--limit", 'n', "COUNT", "Show only the newest COUNT versions", .value = &limit},
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "log",
        .operands = "[DATASET]",
        .description = "List a dataset's retained versions, newest first. DATASET is any path in "
                       "it, and the\nworking directory by default. Notes flag what a plain reader "
                       "of the files would miss.\n",
        .exit_statuses = "  0  listed\n  2  the dataset could not be read\n",
        .examples = "  lakemount log /mnt/lake/sales.orders\n"
                    "  lakemount log -n 1 --json /mnt/lake/sales.orders | jq -r .snapshots[0].id\n",
        .options = options,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    g_autoptr(cJSON) log = NULL;
    struct lm_error err;
    if (fetch_log(operands[0] ? operands[0] : ".", limit, &log, &err) != LM_OK)
        return lm_trouble(&err, json);
    if (json)
        lm_print_json(log);
    else
        print_log(log);
    return LM_EXIT_OK;
}
