/* The request behind "lakemount diff --rows". The first answer describes the comparison, the bodies
 * of those after it are its lines, and the last has its totals. */
#include "lakemount/contract/contract.h"
#include "lakemount/contract/history.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/version.h"
#include "lakemount/query/request.h"
#include "lakemount/rows/diff/report.h"

enum {
    PAGE_BYTES = 256 << 10,
    PAGE_CHANGES = 100000, /* bounds a page that has no lines */
};

struct diff_cursor {
    struct lm_shared shared;
    struct lm_shared_columns columns;
    GArray *key;
    struct lm_diff_style style;
    bool wants_lines;
    struct lm_row_diff *diff;
    struct lm_diff_totals *totals;
    GString *line;       /* of the latest change */
    int64_t copies_left; /* of that line */
    int64_t pages;
};

struct side {
    const cJSON *naming;
    struct lm_version version;
    struct lm_tree *tree;
    struct lm_row_diff_side rows;
};

static void destroy_cursor(void *object)
{
    struct diff_cursor *cursor = object;
    lm_row_diff_free(cursor->diff);
    lm_diff_totals_free(cursor->totals);
    g_array_unref(cursor->key);
    lm_shared_columns_clear(&cursor->columns);
    g_string_free(cursor->line, TRUE);
    g_free(cursor);
}

static void clear_side(struct side *side)
{
    g_clear_pointer(&side->rows.entries, g_ptr_array_unref);
    lm_unref(side->rows.scan);
    lm_unref(side->tree);
    lm_version_clear(&side->version);
}

static enum lm_code find_version(const struct lm_query_request *request, struct side *side,
                                 struct lm_error *err)
{
    LM_TRY(lm_query_version(request, side->naming, &side->version, err));
    if (side->version.table && lm_table_is_fileset(side->version.table))
        return lm_fail(err, LM_INVALID,
                       "%s is a file set, whose files are plain; compare them with diff -r",
                       lm_dataset_name(side->version.dataset));
    return LM_OK;
}

static enum lm_code find_files(struct lm_lake *lake, struct side *side,
                               const struct lm_field *columns, struct lm_error *err)
{
    const struct lm_version *version = &side->version;
    if (!version->snapshot)
        return LM_OK;
    LM_TRY(lm_tree_get(lake, version->table, version->snapshot, &side->tree, err));
    LM_TRY(lm_tree_scan(lake, version->table, side->tree, columns, &side->rows.scan, err));
    return lm_tree_data_files_at(side->tree, lm_json_string(side->naming, "within"),
                                 &side->rows.entries, err);
}

/* A dataset that nothing has been published to has no columns, and takes those of the other. */
static enum lm_code match_columns(const struct lm_version *from, const struct lm_version *to,
                                  struct lm_shared_columns *columns, struct lm_error *err)
{
    if (!from->table && !to->table)
        return lm_fail(err, LM_NOT_FOUND, "%s has no columns yet, since nothing has been published",
                       lm_dataset_name(to->dataset));
    from = from->table ? from : to;
    to = to->table ? to : from;
    return lm_shared_columns_find(from->schema->root, to->schema->root,
                                  lm_table_identity(from->table) == lm_table_identity(to->table),
                                  columns, err);
}

/* Words that name no column are joined to the next, so that a name may hold commas. */
static enum lm_code parse_key(const char *list, const struct lm_field *columns, GArray *key,
                              struct lm_error *err)
{
    for (const char *start = list, *end = list; *start; end += *end == ',') {
        end += strcspn(end, ",");
        g_autofree char *name = g_strndup(start, (size_t)(end - start));
        if (lm_key_columns_add(key, columns, name, 0) ||
            lm_key_columns_add(key, columns, g_strstrip(name), 0))
            start = end + (*end == ',');
        else if (!*end)
            return lm_fail(err, LM_INVALID,
                           "the key names \"%.*s\", which is not a column of both versions",
                           (int)strcspn(start, ","), start);
    }
    return LM_OK;
}

/* These two add nothing unless they can add the whole key. */
static void add_contract_key(const struct lm_version *version, const struct lm_field *columns,
                             GArray *key)
{
    const char *text = version->snapshot
                           ? lm_contract_in_force(version->table, version->snapshot->id, NULL)
                           : NULL;
    g_autoptr(lm_contract) contract = NULL;
    struct lm_error ignored;
    if (!text || lm_contract_parse(text, &contract, &ignored) != LM_OK ||
        !lm_json_get(lm_json_get(contract->json, "schema"), "primaryKey") ||
        contract->keys->len == 0)
        return;
    const struct lm_contract_key *primary = contract->keys->pdata[0];
    for (size_t i = 0; i < primary->count && key->len == i; i++)
        lm_key_columns_add(key, columns, contract->fields[primary->fields[i]].name, 0);
    if (key->len < primary->count)
        g_array_set_size(key, 0);
}

static void add_identifier_key(const struct lm_schema *schema, const struct lm_field *columns,
                               GArray *key)
{
    const cJSON *item = NULL;
    cJSON_ArrayForEach(item, schema->identifier_field_ids)
    {
        int64_t id = 0;
        if (!lm_json_as_int(item, &id) || !lm_key_columns_add(key, columns, NULL, (int)id)) {
            g_array_set_size(key, 0);
            return;
        }
    }
}

static void add_declared_key(const struct lm_version *version, const struct lm_field *columns,
                             GArray *key)
{
    if (key->len == 0)
        add_contract_key(version, columns, key);
    if (key->len == 0 && version->schema)
        add_identifier_key(version->schema, columns, key);
}

static void describe_columns(const struct diff_cursor *cursor, cJSON *answer)
{
    static const char *const verbs[] = {[LM_COLUMN_REMOVED] = "removed",
                                        [LM_COLUMN_ADDED] = "added",
                                        [LM_COLUMN_INCOMPARABLE] = "retyped",
                                        [LM_COLUMN_RENAMED] = "renamed"};
    cJSON *key = lm_json_set(answer, "key", cJSON_CreateArray());
    for (guint i = 0; i < cursor->key->len; i++)
        cJSON_AddItemToArray(
            key, cJSON_CreateString(g_array_index(cursor->key, struct lm_key_column, i).name));
    cJSON *columns = lm_json_set(answer, "columns", cJSON_CreateArray());
    for (guint i = 0; i < cursor->columns.changes->len; i++) {
        const struct lm_column_change *change =
            &g_array_index(cursor->columns.changes, struct lm_column_change, i);
        cJSON *row = lm_json_append_object(columns);
        lm_json_set_string(row, "change", verbs[change->kind]);
        lm_json_set_string(row, "name", change->name);
        lm_json_set_string(row, "from", change->from);
        lm_json_set_string(row, "to", change->to);
    }
}

static enum lm_code start(struct lm_query_request *request, struct diff_cursor *cursor,
                          struct lm_error *err)
{
    const cJSON *arguments = request->arguments;
    struct lm_lake *lake = request->context->lake;
    __attribute__((cleanup(clear_side))) struct side from = {.naming =
                                                                 lm_json_get(arguments, "from")};
    __attribute__((cleanup(clear_side))) struct side to = {.naming = lm_json_get(arguments, "to")};
    LM_TRY(find_version(request, &from, err));
    LM_TRY(find_version(request, &to, err));
    LM_TRY(match_columns(&from.version, &to.version, &cursor->columns, err));
    const struct lm_field *columns = cursor->columns.to;
    if (lm_json_string(arguments, "key")) {
        LM_TRY(parse_key(lm_json_string(arguments, "key"), columns, cursor->key, err));
    } else {
        add_declared_key(&to.version, columns, cursor->key);
        add_declared_key(&from.version, cursor->columns.from, cursor->key);
    }
    LM_TRY(find_files(lake, &from, cursor->columns.from, err));
    LM_TRY(find_files(lake, &to, columns, err));
    struct lm_row_diff_options options = {from.rows, to.rows, columns, cursor->key,
                                          lm_lake_options(lake)->budget};
    LM_TRY(lm_row_diff_new(&options, &cursor->diff, err));
    const char *lines = lm_json_string(arguments, "lines");
    cursor->wants_lines = lines != NULL;
    cursor->style = (struct lm_diff_style){columns, cursor->key, g_strcmp0(lines, "json") == 0,
                                           cJSON_IsTrue(lm_json_get(arguments, "printable"))};
    cursor->totals = lm_diff_totals_new(columns);
    lm_json_set(request->answer, "from", lm_version_describe(&from.version));
    lm_json_set(request->answer, "to", lm_version_describe(&to.version));
    describe_columns(cursor, request->answer);
    return LM_OK;
}

static int64_t count_changes(const struct diff_cursor *cursor)
{
    int64_t count = 0;
    for (int kind = 0; kind < LM_ROW_CHANGE_KINDS; kind++)
        count += lm_diff_totals_rows(cursor->totals, kind);
    return count;
}

static void describe_totals(const struct diff_cursor *cursor, cJSON *answer)
{
    lm_json_set_int(answer, "removed", lm_diff_totals_rows(cursor->totals, LM_ROW_REMOVED));
    lm_json_set_int(answer, "added", lm_diff_totals_rows(cursor->totals, LM_ROW_ADDED));
    lm_json_set_int(answer, "changed", lm_diff_totals_rows(cursor->totals, LM_ROW_CHANGED));
    cJSON *sums = lm_json_set(answer, "sums", cJSON_CreateObject());
    for (guint i = 0; i < cursor->columns.to->children->len; i++) {
        g_autofree char *sum = lm_diff_totals_sum(cursor->totals, i);
        if (sum)
            cJSON_AddStringToObject(sums, lm_field_at(cursor->columns.to, i)->name, sum);
    }
    cJSON_AddBoolToObject(answer, "differs",
                          count_changes(cursor) > 0 ||
                              lm_shared_columns_omit_any(&cursor->columns));
}

static void take_change(struct diff_cursor *cursor, const struct lm_row_change *change,
                        GString *page)
{
    if (cursor->wants_lines) {
        if (count_changes(cursor) == 0)
            lm_diff_append_header(&cursor->style, page);
        lm_diff_append_change(&cursor->style, change, g_string_truncate(cursor->line, 0));
        cursor->copies_left = change->copies;
    }
    lm_diff_totals_add(cursor->totals, change);
}

static enum lm_code fill_page(struct diff_cursor *cursor, GString *page, bool *more,
                              struct lm_error *err)
{
    for (size_t i = 0; i < PAGE_CHANGES && page->len < PAGE_BYTES; i++) {
        if (cursor->copies_left > 0) {
            g_string_append_len(page, cursor->line->str, (gssize)cursor->line->len);
            cursor->copies_left--;
            continue;
        }
        struct lm_row_change change;
        LM_TRY(lm_row_diff_next(cursor->diff, &change, err));
        *more = change.copies > 0;
        if (!*more)
            break;
        take_change(cursor, &change, page);
    }
    return LM_OK;
}

enum lm_code lm_answer_diff_rows(struct lm_query_request *request, struct lm_error *err)
{
    int64_t page = lm_json_int(request->arguments, "offset", 0);
    LM_SCOPED struct diff_cursor *cursor = g_steal_pointer(request->kept);
    bool more = true;
    if (page == 0) {
        lm_unref(cursor);
        cursor = g_new(struct diff_cursor, 1);
        *cursor = (struct diff_cursor){.key = lm_key_columns_new(), .line = g_string_new(NULL)};
        lm_shared_init(&cursor->shared, destroy_cursor);
        LM_TRY(start(request, cursor, err));
    } else if (cursor && cursor->shared.destroy == destroy_cursor && cursor->pages == page) {
        g_autoptr(GString) lines = g_string_new(NULL);
        LM_TRY(fill_page(cursor, lines, &more, err));
        g_queue_push_tail(&request->body, g_steal_pointer(&lines));
    } else {
        return lm_fail(err, LM_INVALID,
                       "a row diff is read in order on one handle; give the last answer's \"next\" "
                       "as \"offset\", or start again");
    }
    if (!more) {
        describe_totals(cursor, request->answer);
        return LM_OK;
    }
    lm_json_set_int(request->answer, "next", ++cursor->pages);
    *request->kept = g_steal_pointer(&cursor);
    return LM_OK;
}
