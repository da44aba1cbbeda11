#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"

static const char *const headings[] = {"DATASET",   "KIND",    "OWNER",   ">ROWS", ">BYTES",
                                       ">VERSIONS", "CHANGED", "PURPOSE", "NOTE",  NULL};

static void print_datasets(const cJSON *datasets)
{
    struct lm_grid *grid = lm_grid_new(headings);
    for (const cJSON *row = datasets->child; row; row = row->next) {
        lm_grid_add_json(grid, row, "dataset");
        lm_grid_add_json(grid, row, "kind");
        lm_grid_add_json(grid, row, "owner");
        lm_grid_add_json(grid, row, "rows");
        lm_grid_add(grid, lm_show_size(lm_json_int(row, "bytes", -1)));
        lm_grid_add_json(grid, row, "versions");
        lm_grid_add_json(grid, row, "changed");
        lm_grid_add_json(grid, row, "purpose");
        if (cJSON_IsTrue(lm_json_get(row, "rows_before_deletes")))
            lm_grid_add(grid, g_strdup("rows are counted before deletes"));
        else
            lm_grid_add_json(grid, row, "error");
    }
    lm_grid_finish(grid);
    if (!datasets->child && lm_output_is_terminal())
        lm_say("There are no datasets yet.");
}

int lm_command_ls(int argc, char **argv)
{
    bool json = false;
    const struct lm_option options[] = {
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "ls",
        .operands = "[MOUNTPOINT | DATASET]",
        .description = "List each dataset's kind, owner, purpose, rows, bytes, versions and last "
                       "change. It reads\nno manifest and no data. The default is the working "
                       "directory.\n",
        .exit_statuses = "  0  listed\n  1  listed, but a dataset could not be read\n"
                         "  2  the mount could not be asked\n",
        .examples = "  lakemount ls /mnt/lake\n"
                    "  lakemount ls --json /mnt/lake | jq -r '.datasets[] | select(.owner == null)"
                    " | .dataset'\n",
        .options = options,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    LM_SCOPED_PLACE struct lm_place place = {0};
    g_autoptr(cJSON) request = lm_client_request("summary");
    g_autoptr(cJSON) report = NULL;
    struct lm_error err;
    if (lm_place_find(operands[0] ? operands[0] : ".", &place, &err) != LM_OK ||
        lm_client_ask_each(place.mountpoint, place.dataset, request, NULL, &report, &err) != LM_OK)
        return lm_trouble(&err, json);
    if (json)
        lm_print_json(report);
    else
        print_datasets(lm_json_get(report, "datasets"));
    for (const cJSON *row = lm_json_first(report, "datasets"); row; row = row->next) {
        if (lm_json_get(row, "error"))
            return LM_EXIT_FAILURE;
    }
    return LM_EXIT_OK;
}
