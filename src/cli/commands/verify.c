#include <inttypes.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"

static const char *const headings[] = {"PROBLEM", "PATH", "DETAIL", "LOCATION", NULL};

struct tally {
    uint64_t files;
    uint64_t bytes;
};

static void add_to_tally(struct tally *tally, const cJSON *page, const char *files,
                         const char *bytes)
{
    tally->files += lm_json_int(page, files, 0);
    tally->bytes += lm_json_int(page, bytes, 0);
}

/* Fills in report's counts and problems. */
static enum lm_code check_version(const struct lm_place *place, bool deep, cJSON *report,
                                  struct lm_error *err)
{
    LM_SCOPED_FD int fd = -1;
    LM_TRY(lm_client_open(place->mountpoint, &fd, err));
    g_autoptr(cJSON) request = lm_place_name(place, lm_client_request("verify"));
    lm_json_set_string(request, "within", place->within);
    cJSON_AddBoolToObject(request, "deep", deep);
    cJSON *problems = lm_json_set(report, "problems", cJSON_CreateArray());

    __attribute__((cleanup(lm_progress_erase))) struct lm_progress progress = lm_progress_start();
    struct tally done = {0};
    struct tally total = {0};
    for (bool more = true; more;) {
        g_autoptr(cJSON) page = NULL;
        LM_TRY(lm_client_ask(fd, request, &page, err));
        lm_json_move_items(problems, lm_json_get(page, "problems"));
        add_to_tally(&total, page, "total_files", "total_bytes");
        add_to_tally(&done, page, "files", "bytes");
        lm_progress_show(&progress, "verifying", deep ? done.bytes : done.files,
                         deep ? total.bytes : total.files, deep);
        more = lm_client_turn_page(request, page);
    }
    lm_json_set_int(report, "files", (int64_t)done.files);
    lm_json_set_int(report, "bytes", (int64_t)done.bytes);
    return LM_OK;
}

static int status_of(const cJSON *problems)
{
    for (const cJSON *row = problems->child; row; row = row->next) {
        if (!lm_text_equal(lm_json_string(row, "problem"), "unreadable"))
            return LM_EXIT_FAILURE;
    }
    return problems->child ? LM_EXIT_TROUBLE : LM_EXIT_OK;
}

static void print_report(const struct lm_place *place, const cJSON *report)
{
    const cJSON *problems = lm_json_get(report, "problems");
    int64_t files = lm_json_int(report, "files", 0);
    g_autofree char *size = lm_format_size(lm_json_int(report, "bytes", 0));
    g_autofree char *subject = g_strdup_printf("%s@%s: %" PRId64 " file%s, %s", place->dataset,
                                               place->snapshot ? place->snapshot : "empty", files,
                                               files == 1 ? "" : "s", size);
    if (!problems->child) {
        lm_say("ok %s", subject);
        return;
    }
    struct lm_grid *grid = lm_grid_new(headings);
    for (const cJSON *row = problems->child; row; row = row->next) {
        lm_grid_add_json(grid, row, "problem");
        lm_grid_add_json(grid, row, "path");
        lm_grid_add_json(grid, row, "detail");
        lm_grid_add_json(grid, row, "location");
    }
    lm_grid_finish(grid);
    int count = cJSON_GetArraySize(problems);
    lm_complain("%s: %d problem%s", subject, count, count == 1 ? "" : "s");
}

int lm_command_verify(int argc, char **argv)
{
    bool json = false;
    bool deep = false;
    const struct lm_option options[] = {
        {"--deep", .help = "Also read every byte, and check checksums and footers", .flag = &deep},
        {"--json", .help = "Print JSON, with ids as strings", .flag = &json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "verify",
        .operands = "SNAPSHOT",
        .description = "Ask the store, past every cache, whether each file of a version exists "
                       "with the recorded\nsize. A dataset means its current version, and a path "
                       "below a version that part of it.\n",
        .exit_statuses = "  0  every file is sound\n  1  some are missing or damaged\n"
                         "  2  not everything could be checked\n",
        .examples = "  lakemount verify /mnt/lake/sales.orders\n"
                    "  lakemount verify --deep /mnt/lake/ml.weights/refs/release\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    LM_SCOPED_PLACE struct lm_place place = {0};
    struct lm_error err;
    if (lm_place_find_version(operands[0], &place, &err) != LM_OK)
        return lm_trouble(&err, json);
    g_autoptr(cJSON) report = lm_place_name(&place, cJSON_CreateObject());
    cJSON_AddBoolToObject(report, "deep", deep);
    if (check_version(&place, deep, report, &err) != LM_OK)
        return lm_trouble(&err, json);
    status = status_of(lm_json_get(report, "problems"));
    cJSON_AddBoolToObject(report, "ok", status == LM_EXIT_OK);
    if (json)
        lm_print_json(report);
    else
        print_report(&place, report);
    return status;
}
