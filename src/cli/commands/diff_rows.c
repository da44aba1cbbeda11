#include "cli/commands/diff_rows.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "lakemount/base/file.h"
#include "lakemount/base/text.h"

/* Where the output stands within JSON's array of rows. */
struct json_rows {
    bool is_open;
    bool within_row;
    size_t count;
};

static cJSON *name_version(const struct lm_place *place)
{
    cJSON *naming = lm_place_name(place, cJSON_CreateObject());
    lm_json_set_string(naming, "within", place->within);
    return naming;
}

static bool prints_rows(const struct lm_diff_rows_options *options)
{
    return !options->stat && !options->quiet;
}

static enum lm_code prepare(const char *from_path, const char *to_path,
                            const struct lm_diff_rows_options *options, cJSON *request, int *fd,
                            struct lm_error *err)
{
    LM_SCOPED_PLACE struct lm_place from = {0};
    LM_SCOPED_PLACE struct lm_place to = {0};
    LM_TRY(lm_place_find_version(from_path, &from, err));
    LM_TRY(lm_place_find_version(to_path, &to, err));
    if (!g_str_equal(from.mountpoint, to.mountpoint))
        return lm_fail(err, LM_INVALID,
                       "%s and %s are in different mounts; sort and compare what \"lakemount cat\" "
                       "prints of each",
                       from_path, to_path);
    lm_json_set(request, "from", name_version(&from));
    lm_json_set(request, "to", name_version(&to));
    lm_json_set_string(request, "key", options->key);
    if (prints_rows(options))
        lm_json_set_string(request, "lines", options->json ? "json" : "text");
    cJSON_AddBoolToObject(request, "printable", !options->json && lm_output_is_terminal());
    return lm_client_open(from.mountpoint, fd, err);
}

static enum lm_code check_output(struct lm_error *err)
{
    return ferror(stdout) ? lm_fail_errno(err, errno, "can't write to standard output") : LM_OK;
}

static enum lm_code write_text(G_GNUC_UNUSED void *context, const void *bytes, size_t size,
                               struct lm_error *err)
{
    fwrite(bytes, 1, size, stdout);
    return check_output(err);
}

/* Makes each line an item of the array. */
static enum lm_code write_json(void *context, const void *bytes, size_t size, struct lm_error *err)
{
    struct json_rows *rows = context;
    for (const char *at = bytes, *end = at + size; at < end;) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        if (!rows->within_row)
            fputs(rows->count++ > 0 ? ",\n\t\t" : "\n\t\t", stdout);
        fwrite(at, 1, (size_t)((newline ? newline : end) - at), stdout);
        rows->within_row = !newline;
        at = newline ? newline + 1 : end;
    }
    return check_output(err);
}

/* The rows may not fit in memory, so they are printed between two halves of one document. */
static void open_json_rows(const cJSON *head, struct json_rows *rows)
{
    g_autofree char *document = lm_json_document(head);
    *strrchr(document, '}') = '\0';
    printf("%s,\n\t\"rows\":\t[", g_strchomp(document));
    rows->is_open = true;
}

static void close_json_rows(const cJSON *tail)
{
    g_autofree char *document = lm_json_document(tail);
    printf("],%s", document + 1);
}

static void print_column_change(const cJSON *change)
{
    const char *verb = lm_json_string(change, "change");
    const char *name = lm_json_string(change, "name");
    const char *from = lm_json_string(change, "from");
    const char *to = lm_json_string(change, "to");
    if (lm_text_equal(verb, "renamed"))
        lm_say("# column %s was named %s", name, from);
    else if (from && to)
        lm_say("# column %s went from %s to %s, and is not compared", name, from, to);
    else
        lm_say("# column %s (%s) was %s, and is not compared", name, from ? from : to, verb);
}

static void print_stat(const cJSON *head, const cJSON *totals)
{
    static const char *const headings[] = {"KIND", "NAME", ">CHANGE", NULL};
    static const char *const counts[] = {"removed", "added", "changed"};
    struct lm_grid *grid = lm_grid_new(headings);
    for (size_t i = 0; i < (lm_json_first(head, "key") ? 3U : 2U); i++) {
        lm_grid_add(grid, g_strdup("rows"));
        lm_grid_add(grid, g_strdup(counts[i]));
        lm_grid_add_json(grid, totals, counts[i]);
    }
    for (const cJSON *sum = lm_json_first(totals, "sums"); sum; sum = sum->next) {
        lm_grid_add(grid, g_strdup("sum"));
        lm_grid_add(grid, g_strdup(sum->string));
        lm_grid_add(grid, g_strdup(cJSON_GetStringValue(sum)));
    }
    for (const cJSON *change = lm_json_first(head, "columns"); change; change = change->next) {
        lm_grid_add(grid, g_strdup("column"));
        lm_grid_add_json(grid, change, "name");
        lm_grid_add_json(grid, change, "change");
    }
    lm_grid_finish(grid);
}

/* Asks for the next page, and takes the keys of the protocol out of its answer. */
static enum lm_code ask(int fd, cJSON *request, struct lm_byte_sink sink, cJSON **answer,
                        bool *more, struct lm_error *err)
{
    g_clear_pointer(answer, cJSON_Delete);
    LM_TRY(lm_client_ask_body(fd, request, sink, answer, err));
    *more = lm_client_turn_page(request, *answer);
    cJSON_DeleteItemFromObjectCaseSensitive(*answer, "next");
    cJSON_DeleteItemFromObjectCaseSensitive(*answer, "bytes");
    return LM_OK;
}

static enum lm_code compare(int fd, cJSON *request, const struct lm_diff_rows_options *options,
                            struct json_rows *rows, bool *differs, struct lm_error *err)
{
    struct lm_byte_sink sink = {options->json ? write_json : write_text, rows};
    g_autoptr(cJSON) head = NULL;
    g_autoptr(cJSON) totals = NULL;
    bool more = false;
    LM_TRY(ask(fd, request, sink, &head, &more, err));
    if (prints_rows(options) && options->json)
        open_json_rows(head, rows);
    for (const cJSON *change = lm_json_first(head, "columns");
         change && prints_rows(options) && !options->json; change = change->next)
        print_column_change(change);
    while (more)
        LM_TRY(ask(fd, request, sink, &totals, &more, err));
    *differs = cJSON_IsTrue(lm_json_get(totals, "differs"));
    if (rows->is_open) {
        close_json_rows(totals);
    } else if (options->json && !options->quiet) {
        for (const cJSON *item = totals ? totals->child : NULL; item; item = item->next)
            lm_json_set(head, item->string, cJSON_Duplicate(item, true));
        lm_print_json(head);
    } else if (options->stat && !options->quiet) {
        print_stat(head, totals);
    }
    return LM_OK;
}

int lm_diff_rows(const char *from_path, const char *to_path,
                 const struct lm_diff_rows_options *options)
{
    g_autoptr(cJSON) request = lm_client_request("diff-rows");
    LM_SCOPED_FD int fd = -1;
    struct json_rows rows = {0};
    bool differs = false;
    struct lm_error err;
    if (prepare(from_path, to_path, options, request, &fd, &err) == LM_OK &&
        compare(fd, request, options, &rows, &differs, &err) == LM_OK)
        return differs ? LM_EXIT_FAILURE : LM_EXIT_OK;
    /* A document that has begun is left unfinished, so that no parser takes it for whole. */
    return lm_trouble(&err, options->json && !rows.is_open);
}
