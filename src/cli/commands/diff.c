#include <inttypes.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "cli/commands/diff_rows.h"
#include "cli/run/record_diff.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"

static const char *const headings[] = {"CHANGE", "KIND", "NAME", "FROM", "TO", NULL};

static enum lm_code fetch_diff(const char *from_path, const char *to_path, cJSON **diff,
                               struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place from = {0};
    LM_SCOPED_PLACE struct lm_place to = {0};
    LM_TRY(lm_place_find_version(from_path, &from, err));
    LM_TRY(lm_place_find_version(to_path, &to, err));
    if (!g_str_equal(from.mountpoint, to.mountpoint))
        return lm_fail(err, LM_INVALID, "%s and %s are in different mounts; use diff -r", from_path,
                       to_path);
    if (!lm_text_equal(from.within, to.within))
        return lm_fail(err, LM_INVALID,
                       "%s and %s are different parts of their versions; name the same part of "
                       "each, or the versions themselves",
                       from_path, to_path);
    g_autoptr(cJSON) request = lm_client_request("diff");
    lm_json_set(request, "from", lm_place_name(&from, cJSON_CreateObject()));
    lm_json_set(request, "to", lm_place_name(&to, cJSON_CreateObject()));
    lm_json_set_string(request, "within", from.within);
    return lm_client_ask_all(from.mountpoint, request, "files", diff, err);
}

static char *show_file(const cJSON *state)
{
    if (!state)
        return NULL;
    g_autofree char *size = lm_show_size(lm_json_int(state, "size", -1));
    const char *unit = lm_output_is_terminal() ? "" : " bytes";
    int64_t rows = lm_json_int(state, "rows", -1);
    if (rows < 0)
        return g_strconcat(size, unit, NULL);
    return g_strdup_printf("%" PRId64 " row%s, %s%s", rows, rows == 1 ? "" : "s", size, unit);
}

/* Takes from and to, either of which may be NULL. */
static void add_row(struct lm_grid *grid, const char *kind, const char *name, char *from, char *to)
{
    const char *verb = from ? "changed" : "added";
    lm_grid_add(grid, g_strdup(to ? verb : "removed"));
    lm_grid_add(grid, g_strdup(kind));
    lm_grid_add(grid, g_strdup(name));
    lm_grid_add(grid, from);
    lm_grid_add(grid, to);
}

static void add_total(struct lm_grid *grid, const cJSON *diff, const char *key)
{
    const cJSON *from = lm_json_get(lm_json_get(diff, "from"), key);
    const cJSON *to = lm_json_get(lm_json_get(diff, "to"), key);
    if (from && to && !cJSON_Compare(from, to, true))
        add_row(grid, "total", key, lm_json_text(from, ""), lm_json_text(to, ""));
}

static void print_version(const char *mark, const cJSON *version)
{
    const char *id = lm_json_string(version, "id");
    const char *message = lm_json_string(version, "message");
    if (id)
        lm_say("%s %s@%s  %s%s%s", mark, lm_json_string(version, "dataset"), id,
               lm_json_string(version, "time"), message ? "  " : "", message ? message : "");
    else
        lm_say("%s %s, before its first version", mark, lm_json_string(version, "dataset"));
}

static bool is_before_deletes(const cJSON *diff, const char *side)
{
    return cJSON_IsTrue(lm_json_get(lm_json_get(diff, side), "rows_before_deletes"));
}

static void print_diff(const cJSON *diff)
{
    if (lm_output_is_terminal()) {
        print_version("---", lm_json_get(diff, "from"));
        print_version("+++", lm_json_get(diff, "to"));
    }
    struct lm_grid *grid = lm_grid_new(headings);
    for (const cJSON *row = lm_json_first(diff, "files"); row; row = row->next) {
        bool is_data = lm_text_equal(lm_json_string(row, "content"), "data");
        add_row(grid, is_data ? "file" : "deletes", lm_json_string(row, "path"),
                show_file(lm_json_get(row, "from")), show_file(lm_json_get(row, "to")));
    }
    add_total(grid, diff, "files");
    add_total(grid, diff, "rows");
    for (const cJSON *row = lm_json_first(diff, "changes"); row; row = row->next) {
        add_row(grid, lm_json_string(row, "kind"), lm_json_string(row, "name"),
                g_strdup(lm_json_string(row, "from")), g_strdup(lm_json_string(row, "to")));
    }
    lm_grid_finish(grid);
    if (is_before_deletes(diff, "from") || is_before_deletes(diff, "to"))
        lm_complain("rows are counted before deletes; \"lakemount diff --rows --stat\" counts the "
                    "rows that changed");
}

static int diff_records(char **operands, bool are_both, bool wants_rows, bool json, bool quiet)
{
    struct lm_error err;
    if (!are_both)
        lm_fail(&err, LM_INVALID,
                "give two versions in a mount, or two run records; %s is a file outside any "
                "version, and %s is not",
                operands[!lm_is_run_record(operands[0])], operands[lm_is_run_record(operands[0])]);
    else if (wants_rows)
        lm_fail(
            &err, LM_INVALID,
            "rows are compared between versions, not between run records; name each as DATASET@ID");
    else
        return lm_diff_run_records(operands[0], operands[1], json, quiet);
    return lm_trouble(&err, json);
}

int lm_command_diff(int argc, char **argv)
{
    bool json = false;
    bool quiet = false;
    bool rows = false;
    bool stat = false;
    bool no_key = false;
    const char *key = NULL;
    const struct lm_option options[] = {
        {"--rows", .help = "Show the rows that were removed, added or changed", .flag = &rows},
        {"--key", 'k', "COLUMNS", "With --rows: pair rows by these columns", .value = &key},
        {"--no-key", .help = "With --rows: do not pair rows", .flag = &no_key},
        {"--stat", .help = "With --rows: print only counts, and how sums changed", .flag = &stat},
        {"--quiet", 'q', .help = "Print nothing; the exit status tells", .flag = &quiet},
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "diff",
        .operands = "A B",
        .description =
            "Show the files, row counts, columns, contract, code and inputs that differ between "
            "two\nversions, without reading any data. A version is a dataset, its current, "
            "snapshots/ID,\nrefs/NAME or at/TIME, or DATASET@ID. Given two records of \"lakemount "
            "run\", show\nwhich datasets moved between the runs, and how.\n",
        .exit_statuses = "  0  nothing differs\n  1  something does\n"
                         "  2  the versions could not be compared\n",
        .examples = "  cd /mnt/lake/sales.orders\n"
                    "  lakemount diff at/2026-09-01 current\n"
                    "  lakemount diff --rows at/2026-09-01 current --key id\n"
                    "  lakemount diff monday.json tuesday.json\n"
                    "  lakemount diff --json current refs/audit | jq -r .files[].path\n",
        .options = options,
        .min_operands = 2,
        .max_operands = 2,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    int records = lm_is_run_record(operands[0]) + lm_is_run_record(operands[1]);
    if (records > 0)
        return diff_records(operands, records == 2, rows || key || no_key || stat, json, quiet);
    if (no_key)
        key = "";
    if (rows)
        return lm_diff_rows(operands[0], operands[1],
                            &(struct lm_diff_rows_options){key, stat, json, quiet});
    g_autoptr(cJSON) diff = NULL;
    struct lm_error err;
    if (key || stat) {
        lm_fail(&err, LM_INVALID, "keys and --stat are about rows; give --rows too");
        return lm_trouble(&err, json);
    }
    if (fetch_diff(operands[0], operands[1], &diff, &err) != LM_OK)
        return lm_trouble(&err, json);
    bool differs = cJSON_GetArraySize(lm_json_get(diff, "files")) > 0 ||
                   cJSON_GetArraySize(lm_json_get(diff, "changes")) > 0;
    cJSON_AddBoolToObject(diff, "differs", differs);
    if (json && !quiet)
        lm_print_json(diff);
    else if (differs && !quiet)
        print_diff(diff);
    return differs ? LM_EXIT_FAILURE : LM_EXIT_OK;
}
