#include <string.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/text.h"
#include "lakemount/query/history.h"
#include "lakemount/value/datetime.h"

struct log_options {
    const char *limit;
    const char *since;
    bool moves;
    bool json;
};

/* A version or a move. */
struct event {
    cJSON *row;
    const char *time; /* to sort by */
    bool is_move;
};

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

static char *show_notes(const struct event *event, GPtrArray *footnotes)
{
    const char *from = lm_json_string(event->row, "from");
    const cJSON *notes = lm_json_get(event->row, "notes");
    if (event->is_move)
        return from ? g_strconcat("was ", from, NULL) : NULL;
    return lm_output_is_terminal() ? footnote_marks(notes, footnotes) : lm_json_text(notes, "; ");
}

static void print_events(const GArray *events, bool whole_mount)
{
    bool terminal = lm_output_is_terminal();
    const char *const headings[] = {"DATASET", "ID",      "TIME",   "OPERATION",
                                    ">FILES",  ">ROWS",   ">BYTES", "REFS",
                                    "AUTHOR",  "MESSAGE", "NOTES",  terminal ? "QUERY" : NULL,
                                    NULL};
    struct lm_grid *grid = lm_grid_new(headings + !whole_mount);
    g_autoptr(GPtrArray) footnotes = g_ptr_array_new();
    for (guint i = 0; i < events->len; i++) {
        const struct event *event = &g_array_index(events, struct event, i);
        const cJSON *row = event->row;
        if (whole_mount)
            lm_grid_add_json(grid, row, "dataset");
        lm_grid_add_json(grid, row, event->is_move ? "to" : "id");
        lm_grid_add_json(grid, row, "time");
        lm_grid_add_json(grid, row, "operation");
        lm_grid_add_json(grid, row, "files");
        lm_grid_add_json(grid, row, "rows");
        lm_grid_add(grid, lm_show_size(lm_json_int(row, "bytes", -1)));
        lm_grid_add_json(grid, row, event->is_move ? "ref" : "refs");
        lm_grid_add_json(grid, row, "author");
        lm_grid_add_json(grid, row, "message");
        lm_grid_add(grid, show_notes(event, footnotes));
        if (terminal)
            lm_grid_add_json(grid, row, "query_id");
    }
    lm_grid_finish(grid);
    for (guint i = 0; i < footnotes->len; i++)
        lm_say("[%u] %s", i + 1, (const char *)footnotes->pdata[i]);
}

/* Rows come newest first by their commits. One with a later clock than that keeps its place. */
static void add_events(GArray *events, const cJSON *log, bool moves)
{
    const char *ceiling = NULL;
    for (cJSON *row = lm_json_first(log, moves ? "moves" : "snapshots"); row; row = row->next) {
        const char *time = lm_json_string(row, "time");
        ceiling = ceiling && strcmp(ceiling, time) < 0 ? ceiling : time;
        g_array_append_vals(events, &(struct event){row, ceiling, moves}, 1);
    }
}

static int compare_events(const void *a, const void *b)
{
    return strcmp(((const struct event *)b)->time, ((const struct event *)a)->time);
}

static void sort_events(GArray *events, int64_t limit)
{
    g_array_sort(events, compare_events); /* stable */
    g_array_set_size(events, (guint)MIN(events->len, limit));
}

static enum lm_code parse_since(const char *text, int64_t *time_ms, struct lm_error *err)
{
    struct lm_datetime datetime;
    int64_t age_ms = 0;
    if (lm_age_parse(text, &age_ms)) {
        *time_ms = lm_time_now_ms() - age_ms;
    } else if (lm_datetime_parse(text, &datetime)) {
        *time_ms = (datetime.days * 86400 + datetime.seconds - datetime.offset) * 1000 +
                   datetime.nanoseconds / 1000000;
    } else {
        return lm_fail(err, LM_INVALID,
                       "log: --since takes a time such as 2026-09-01 or 2026-09-01T12:00Z, or an "
                       "age such as 7d, not \"%s\"",
                       text);
    }
    return LM_OK;
}

static enum lm_code fill_request(const struct log_options *options, cJSON *request,
                                 struct lm_error *err)
{
    int64_t limit = INT64_MAX;
    int64_t since_ms = INT64_MIN;
    if (options->limit && (!lm_parse_int64(options->limit, &limit) || limit < 1))
        return lm_fail(err, LM_INVALID, "log: --limit takes a count, not \"%s\"", options->limit);
    if (options->since)
        LM_TRY(parse_since(options->since, &since_ms, err));
    lm_json_set_int(request, "limit", limit);
    lm_json_set_int(request, "since_ms", since_ms);
    cJSON_AddBoolToObject(request, "moves", options->moves);
    return LM_OK;
}

static int log_dataset(const struct lm_place *place, cJSON *request,
                       const struct log_options *options)
{
    g_autoptr(cJSON) log = NULL;
    struct lm_error err;
    lm_json_set_string(request, "dataset", place->dataset);
    if (lm_client_ask_all(place->mountpoint, request, "snapshots", &log, &err) != LM_OK)
        return lm_trouble(&err, options->json);
    if (options->json) {
        lm_print_json(log);
        return LM_EXIT_OK;
    }
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct event));
    add_events(events, log, true);
    add_events(events, log, false);
    sort_events(events, lm_json_int(request, "limit", 0));
    print_events(events, false);
    if (lm_output_is_terminal() && events->len == 0)
        lm_say(options->since ? "Nothing has happened since then."
                              : "No version has been published yet.");
    /* With a current version, its row carries this. */
    if (lm_json_get(log, "caveat") && !lm_json_get(log, "current"))
        lm_complain("guessed: %s", lm_json_string(log, "caveat"));
    return LM_EXIT_OK;
}

static void print_events_as_json(const GArray *events, bool with_moves, cJSON *errors)
{
    g_autoptr(cJSON) report = cJSON_CreateObject();
    cJSON *snapshots = cJSON_AddArrayToObject(report, "snapshots");
    cJSON *moves = with_moves ? cJSON_AddArrayToObject(report, "moves") : NULL;
    for (guint i = 0; i < events->len; i++) {
        const struct event *event = &g_array_index(events, struct event, i);
        cJSON_AddItemReferenceToArray(event->is_move ? moves : snapshots, event->row);
    }
    cJSON_AddItemReferenceToObject(report, "errors", errors);
    lm_print_json(report);
}

static int log_mount(const char *mountpoint, const cJSON *request,
                     const struct log_options *options)
{
    g_autoptr(cJSON) logs = NULL;
    struct lm_error err;
    if (lm_client_ask_each(mountpoint, NULL, request, "snapshots", &logs, &err) != LM_OK)
        return lm_trouble(&err, options->json);
    g_autoptr(GArray) events = g_array_new(FALSE, FALSE, sizeof(struct event));
    g_autoptr(cJSON) errors = cJSON_CreateArray();
    for (cJSON *log = lm_json_first(logs, "datasets"); log; log = log->next) {
        guint first = events->len;
        add_events(events, log, true);
        add_events(events, log, false);
        for (guint i = first; i < events->len; i++)
            lm_json_set_string(g_array_index(events, struct event, i).row, "dataset",
                               lm_json_string(log, "dataset"));
        if (lm_json_get(log, "error")) {
            cJSON_AddItemReferenceToArray(errors, log);
            lm_complain("left out: %s", lm_json_string(log, "error"));
        }
    }
    sort_events(events, lm_json_int(request, "limit", 0));
    if (options->json)
        print_events_as_json(events, options->moves, errors);
    else
        print_events(events, true);
    return errors->child ? LM_EXIT_FAILURE : LM_EXIT_OK;
}

int lm_command_log(int argc, char **argv)
{
    struct log_options chosen = {0};
    const struct lm_option options[] = {
        {"--limit", 'n', "COUNT", "Show only the newest COUNT", .value = &chosen.limit},
        {"--since", 0, "TIME", "Show only what happened from TIME on, or within an age such as 7d",
         .value = &chosen.since},
        {"--moves", .help = "Add rollbacks, promotions and tags", .flag = &chosen.moves},
        {"--json", .help = "Print JSON, with ids as strings", .flag = &chosen.json},
        {0},
    };
    const struct lm_usage usage = {
        .name = "log",
        .operands = "[DATASET | MOUNTPOINT]",
        .description = "List the retained versions of a dataset, or of all in a mount, newest "
                       "first. DATASET is any\npath in it; the default is the working directory. "
                       "Notes flag what a plain reader of the files\nwould miss.\n",
        .exit_statuses = "  0  listed\n  1  listed, but one of the mount's datasets could not be "
                         "read\n  2  the dataset could not be read\n",
        .examples = "  lakemount log /mnt/lake/sales.orders\n"
                    "  lakemount log --since 7d --moves /mnt/lake\n"
                    "  lakemount log -n 1 --json /mnt/lake/sales.orders | jq -r .snapshots[0].id\n",
        .options = options,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;

    const char *path = operands[0] ? operands[0] : ".";
    g_autoptr(cJSON) request = lm_client_request("log");
    LM_SCOPED_PLACE struct lm_place place = {0};
    struct lm_error err;
    if (fill_request(&chosen, request, &err) != LM_OK)
        return lm_trouble(&err, chosen.json);
    if (lm_place_find(path, &place, &err) == LM_OK && !place.dataset)
        return log_mount(place.mountpoint, request, &chosen);
    if (lm_place_find_dataset(path, &place, &err) != LM_OK)
        return lm_trouble(&err, chosen.json);
    return log_dataset(&place, request, &chosen);
}
