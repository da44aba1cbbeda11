#include "cli/run/record_diff.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "cli/client/client.h"
#include "cli/client/commands.h"
#include "cli/client/mounts.h"
#include "cli/client/output.h"
#include "cli/run/record.h"
#include "lakemount/base/text.h"

bool lm_is_run_record(const char *path)
{
    /* The place comes first, since stat of a file in rows/ would convert it. */
    LM_SCOPED_PLACE struct lm_place place = {0};
    struct lm_error ignored;
    if (lm_place_find(path, &place, &ignored) == LM_OK && place.is_version)
        return false;
    struct stat status;
    return stat(path, &status) == 0 && !S_ISDIR(status.st_mode);
}

/* Pairing */

struct pair {
    const cJSON *from; /* either may be NULL */
    const cJSON *to;
};

static char *key_of(const cJSON *row, bool with_uuid)
{
    const char *uuid = with_uuid ? lm_json_string(row, "table_uuid") : NULL;
    return g_strdup_printf("%s/%s/%s", lm_json_string(row, "dataset"), uuid ? uuid : "",
                           lm_json_string(row, "ref"));
}

/* Moves to pairs each of rows that has the key of a pair that still lacks its second half. */
static void match(GArray *pairs, GPtrArray *rows, bool with_uuid)
{
    g_autoptr(GHashTable) open = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = pairs->len; i-- > 0;) {
        struct pair *pair = &g_array_index(pairs, struct pair, i);
        if (!pair->to)
            g_hash_table_insert(open, key_of(pair->from, with_uuid), pair);
    }
    for (guint i = 0; i < rows->len; i++) {
        g_autofree char *key = rows->pdata[i] ? key_of(rows->pdata[i], with_uuid) : NULL;
        struct pair *pair = key ? g_hash_table_lookup(open, key) : NULL;
        if (pair && !pair->to)
            pair->to = g_steal_pointer(&rows->pdata[i]);
    }
}

static const cJSON *either(const struct pair *pair)
{
    return pair->to ? pair->to : pair->from;
}

static int compare_pairs(const void *a, const void *b)
{
    int order = strcmp(lm_json_string(either(a), "dataset"), lm_json_string(either(b), "dataset"));
    return order ? order
                 : strcmp(lm_json_string(either(a), "ref"), lm_json_string(either(b), "ref"));
}

/* Two mounts may have different tables of one name, so rows of the same table pair first. */
static GArray *pair_rows(const cJSON *from, const cJSON *to)
{
    GArray *pairs = g_array_new(FALSE, FALSE, sizeof(struct pair));
    g_autoptr(GPtrArray) rows = g_ptr_array_new();
    for (const cJSON *row = lm_json_first(from, "snapshots"); row; row = row->next)
        g_array_append_vals(pairs, &(struct pair){.from = row}, 1);
    for (cJSON *row = lm_json_first(to, "snapshots"); row; row = row->next)
        g_ptr_array_add(rows, row);
    match(pairs, rows, true);
    match(pairs, rows, false);
    for (guint i = 0; i < rows->len; i++) {
        if (rows->pdata[i])
            g_array_append_vals(pairs, &(struct pair){.to = rows->pdata[i]}, 1);
    }
    g_array_sort(pairs, compare_pairs);
    return pairs;
}

/* Comparing */

/* Records from before schemas were recorded have none, and an empty dataset has no table. */
static bool both_differ(const struct pair *pair, const char *key)
{
    const cJSON *from = lm_json_get(pair->from, key);
    const cJSON *to = lm_json_get(pair->to, key);
    return from && to && !cJSON_Compare(from, to, true);
}

static bool has_moved(const struct pair *pair)
{
    return !lm_text_equal(lm_json_string(pair->from, "snapshot"),
                          lm_json_string(pair->to, "snapshot"));
}

/* NULL if both runs read the same. */
static const char *change_of(const struct pair *pair)
{
    if (!pair->from || !pair->to)
        return pair->to ? "added" : "removed";
    if (both_differ(pair, "table_uuid"))
        return "replaced";
    return has_moved(pair) || both_differ(pair, "schema_id") ? "moved" : NULL;
}

/* The mount that the later run used comes first. */
static enum lm_code ask_mounts(const struct pair *pair, cJSON **diff, struct lm_error *err)
{
    g_autoptr(GPtrArray) mountpoints = NULL;
    LM_TRY(lm_mounts_choose(NULL, &mountpoints, err));
    guint own = 0;
    const char *recorded = lm_json_string(pair->to, "mountpoint");
    if (recorded && g_ptr_array_find_with_equal_func(mountpoints, recorded, g_str_equal, &own))
        g_ptr_array_insert(mountpoints, 0, g_ptr_array_steal_index(mountpoints, own));
    lm_fail(err, LM_NOT_FOUND, "no lakemount mount is in reach");
    for (guint i = 0; i < mountpoints->len; i++) {
        g_autoptr(cJSON) request = lm_client_request("diff");
        lm_json_set(request, "from", cJSON_Duplicate(pair->from, true));
        lm_json_set(request, "to", cJSON_Duplicate(pair->to, true));
        struct lm_error later;
        if (lm_client_ask_all(mountpoints->pdata[i], request, "files", diff,
                              i == 0 ? err : &later) == LM_OK)
            return LM_OK;
    }
    return err->code;
}

static cJSON *describe(const struct pair *pair, const char *change, bool with_details)
{
    cJSON *row = cJSON_CreateObject();
    lm_json_set_string(row, "change", change);
    lm_json_set_string(row, "dataset", lm_json_string(either(pair), "dataset"));
    lm_json_set_string(row, "ref", lm_json_string(either(pair), "ref"));
    lm_json_set(row, "from", pair->from ? cJSON_Duplicate(pair->from, true) : cJSON_CreateNull());
    lm_json_set(row, "to", pair->to ? cJSON_Duplicate(pair->to, true) : cJSON_CreateNull());
    if (!with_details || !g_str_equal(change, "moved") || !has_moved(pair))
        return row;
    cJSON *diff = NULL;
    struct lm_error err;
    if (ask_mounts(pair, &diff, &err) == LM_OK)
        lm_json_set(row, "diff", diff);
    else
        lm_json_set_string(row, "problem", err.text);
    return row;
}

/* Printing */

static void add_file_counts(const cJSON *diff, GPtrArray *facts)
{
    static const char *const changes[] = {"added", "removed", "changed"};
    for (size_t i = 0; i < G_N_ELEMENTS(changes); i++) {
        size_t count = 0;
        for (const cJSON *file = lm_json_first(diff, "files"); file; file = file->next)
            count += lm_text_equal(lm_json_string(file, "change"), changes[i]);
        if (count > 0)
            g_ptr_array_add(
                facts, g_strdup_printf("%zu file%s %s", count, count == 1 ? "" : "s", changes[i]));
    }
}

static void add_facts_of_diff(const cJSON *diff, GPtrArray *facts)
{
    const cJSON *from = lm_json_get(diff, "from");
    const cJSON *to = lm_json_get(diff, "to");
    if (g_strcmp0(lm_json_string(to, "time"), lm_json_string(from, "time")) < 0)
        g_ptr_array_add(facts, g_strdup("to an older version"));
    add_file_counts(diff, facts);
    int64_t before = lm_json_int(from, "rows", -1);
    int64_t after = lm_json_int(to, "rows", -1);
    bool has_deletes = cJSON_IsTrue(lm_json_get(from, "rows_before_deletes")) ||
                       cJSON_IsTrue(lm_json_get(to, "rows_before_deletes"));
    if (before >= 0 && after >= 0 && before != after)
        g_ptr_array_add(facts, g_strdup_printf("rows %" PRId64 " -> %" PRId64 "%s", before, after,
                                               has_deletes ? " before deletes" : ""));
    for (const cJSON *change = lm_json_first(diff, "changes"); change; change = change->next) {
        const char *was = lm_json_string(change, "from");
        const char *is = lm_json_string(change, "to");
        g_ptr_array_add(facts, g_strdup_printf("%s %s: %s -> %s", lm_json_string(change, "kind"),
                                               lm_json_string(change, "name"), was ? was : "none",
                                               is ? is : "none"));
    }
}

static char *explain(const cJSON *row)
{
    struct pair pair = {lm_json_get(row, "from"), lm_json_get(row, "to")};
    if (!pair.from || !pair.to)
        return g_strdup_printf("only the %s run read it", pair.to ? "second" : "first");
    if (both_differ(&pair, "table_uuid"))
        return g_strdup("another table has taken its name");
    g_autoptr(GPtrArray) facts = g_ptr_array_new_null_terminated(1, g_free, TRUE);
    if (lm_json_get(row, "diff"))
        add_facts_of_diff(lm_json_get(row, "diff"), facts);
    if (both_differ(&pair, "schema_id"))
        g_ptr_array_add(facts, g_strdup_printf("schema %" PRId64 " -> %" PRId64,
                                               lm_json_int(pair.from, "schema_id", -1),
                                               lm_json_int(pair.to, "schema_id", -1)));
    if (lm_json_string(row, "problem"))
        g_ptr_array_add(facts, g_strconcat("not compared: ", lm_json_string(row, "problem"), NULL));
    return facts->len > 0 ? g_strjoinv("; ", (char **)facts->pdata) : g_strdup("the same files");
}

static char *show_version(const cJSON *recorded)
{
    const char *snapshot = lm_json_string(recorded, "snapshot");
    return recorded ? g_strdup(snapshot ? snapshot : "empty") : NULL;
}

static void print_changes(const cJSON *changes)
{
    static const char *const headings[] = {"CHANGE", "DATASET", "REF", "FROM", "TO", "HOW", NULL};
    struct lm_grid *grid = lm_grid_new(headings);
    for (const cJSON *row = changes->child; row; row = row->next) {
        lm_grid_add_json(grid, row, "change");
        lm_grid_add_json(grid, row, "dataset");
        lm_grid_add_json(grid, row, "ref");
        lm_grid_add(grid, show_version(lm_json_get(row, "from")));
        lm_grid_add(grid, show_version(lm_json_get(row, "to")));
        lm_grid_add(grid, explain(row));
    }
    lm_grid_finish(grid);
}

int lm_diff_run_records(const char *from_path, const char *to_path, bool json, bool quiet)
{
    g_autoptr(cJSON) from = NULL;
    g_autoptr(cJSON) to = NULL;
    struct lm_error err;
    if (lm_run_record_read(from_path, &from, &err) != LM_OK ||
        lm_run_record_read(to_path, &to, &err) != LM_OK)
        return lm_trouble(&err, json);
    g_autoptr(GArray) pairs = pair_rows(from, to);
    g_autoptr(cJSON) result = cJSON_CreateObject();
    cJSON *changes = lm_json_set(result, "datasets", cJSON_CreateArray());
    for (guint i = 0; i < pairs->len; i++) {
        const struct pair *pair = &g_array_index(pairs, struct pair, i);
        const char *change = change_of(pair);
        if (change)
            cJSON_AddItemToArray(changes, describe(pair, change, !quiet));
    }
    bool differs = changes->child != NULL;
    cJSON_AddBoolToObject(result, "differs", differs);
    if (json && !quiet)
        lm_print_json(result);
    else if (differs && !quiet)
        print_changes(changes);
    return differs ? LM_EXIT_FAILURE : LM_EXIT_OK;
}
