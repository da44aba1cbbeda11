/* Checks a snapshot's objects, a batch per request so that the client can show progress. */
#include "lakemount/base/thread.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/lake/tree.h"
#include "lakemount/query/history.h"
#include "lakemount/query/request.h"
#include "query/object_check.h"

enum {
    BATCH_FILES = 512,
    BATCH_DEEP_BYTES = 256 << 20,
    STAT_WIDTH = 32,
    READ_WIDTH = 8,
};

struct item {
    char *path; /* NULL for metadata */
    char *location;
    struct lm_expected_object expected;
    bool deep;
    const char *problem;
    char *detail;
};

struct batch {
    struct lm_store *store;
    GArray *items;
};

static void item_clear(void *data)
{
    struct item *item = data;
    g_free(item->path);
    g_free(item->location);
    g_free(item->detail);
}

static enum lm_code check_item(void *context, size_t index, struct lm_error *err)
{
    const struct batch *batch = context;
    struct item *item = &g_array_index(batch->items, struct item, index);
    item->expected.location = item->location;
    item->problem = lm_object_check(batch->store, &item->expected, item->deep, err);
    if (!item->problem)
        return LM_OK;
    item->detail = g_strdup(err->text);
    return err->code == LM_CANCELLED ? LM_CANCELLED : LM_OK;
}

static void add_metadata_item(GArray *items, const struct lm_table *table, const char *recorded)
{
    struct item item = {.location = lm_table_resolve(table, recorded), .expected.size = -1};
    g_array_append_val(items, item);
}

/* The mount may hold copies of manifests that the store has lost since. */
static enum lm_code add_metadata_items(const struct lm_loader *loader,
                                       const struct lm_version *version, GArray *items,
                                       struct lm_error *err)
{
    const struct lm_table *table = version->table;
    if (version->snapshot->manifest_list)
        add_metadata_item(items, table, version->snapshot->manifest_list);
    LM_SCOPED struct lm_manifest_list *list = NULL;
    LM_TRY(lm_load_manifest_list(loader, table, version->snapshot, &list, err));
    for (size_t i = 0; i < list->count; i++)
        add_metadata_item(items, table, list->files[i].path);
    if (!lm_table_is_fileset(table))
        return LM_OK;
    g_autoptr(GPtrArray) manifests = NULL;
    LM_TRY(lm_load_snapshot(loader, table, version->snapshot, &manifests, err));
    for (guint i = 0; i < manifests->len; i++) {
        const struct lm_manifest *manifest = manifests->pdata[i];
        for (size_t j = 0; j < manifest->count; j++) {
            g_autofree char *recorded = lm_entry_path(&manifest->entries[j]);
            add_metadata_item(items, table, recorded);
        }
    }
    return LM_OK;
}

static struct item file_item(const struct lm_tree *tree, const struct lm_file *file, bool deep)
{
    const struct lm_entry *entry = file->entry;
    return (struct item){
        .path = lm_tree_path(tree, file),
        .location = lm_tree_location(tree, file),
        .expected = {.size = MAX(0, lm_tree_size(tree, file)),
                     .format = entry->format,
                     .rows = entry->records,
                     .sha256 =
                         tree->is_fileset ? ((const struct lm_fileset_row *)entry)->sha256 : NULL},
        .deep = deep,
    };
}

static bool is_chosen(const struct lm_tree *tree, size_t index, const char *within)
{
    g_autofree char *path = within ? lm_tree_path(tree, &tree->files[index]) : NULL;
    return !within || lm_path_is_within(path, within);
}

static void add_file_items(struct lm_query_request *request, const struct lm_tree *tree, bool deep,
                           GArray *items)
{
    const char *within = lm_json_string(request->arguments, "within");
    size_t next = lm_query_offset(request, tree->file_count);
    uint64_t files = 0;
    uint64_t bytes = 0;
    for (; next < tree->file_count && files < BATCH_FILES; next++) {
        if (deep && bytes >= BATCH_DEEP_BYTES && files >= READ_WIDTH)
            break;
        if (!is_chosen(tree, next, within))
            continue;
        struct item item = file_item(tree, &tree->files[next], deep);
        files++;
        bytes += item.expected.size;
        g_array_append_val(items, item);
    }
    lm_json_set_int(request->answer, "files", (int64_t)files);
    lm_json_set_count(request->answer, "bytes", (int64_t)bytes);
    lm_query_set_next(request, next, tree->file_count);
}

static void set_totals(struct lm_query_request *request, const struct lm_tree *tree)
{
    const char *within = lm_json_string(request->arguments, "within");
    uint64_t files = 0;
    uint64_t bytes = 0;
    for (size_t i = 0; i < tree->file_count; i++) {
        if (is_chosen(tree, i, within)) {
            files++;
            bytes += MAX(0, lm_tree_size(tree, &tree->files[i]));
        }
    }
    lm_json_set_int(request->answer, "total_files", (int64_t)files);
    lm_json_set_count(request->answer, "total_bytes", (int64_t)bytes);
}

static void add_problem(cJSON *problems, const char *problem, const char *path,
                        const char *location, const char *detail)
{
    cJSON *row = lm_json_append_object(problems);
    lm_json_set_string(row, "problem", problem);
    lm_json_set_string(row, "path", path);
    lm_json_set_string(row, "location", location);
    lm_json_set_string(row, "detail", detail);
}

static void report_problems(const GArray *items, cJSON *problems)
{
    for (guint i = 0; i < items->len; i++) {
        const struct item *item = &g_array_index(items, struct item, i);
        if (item->problem)
            add_problem(problems, item->problem, item->path, item->location, item->detail);
    }
}

static void report_duplicates(const struct lm_query_request *request, const struct lm_tree *tree,
                              cJSON *problems)
{
    for (guint i = 0; tree->duplicates && i < tree->duplicates->len; i++) {
        g_autofree char *path = lm_tree_path(tree, tree->duplicates->pdata[i]);
        g_autofree char *location = lm_tree_location(tree, tree->duplicates->pdata[i]);
        if (lm_path_is_within(path, lm_json_string(request->arguments, "within")))
            add_problem(problems, "duplicate", path, location,
                        "is live more than once, so every reader gets its rows again");
    }
}

/* Damaged metadata is a finding about the snapshot; a store that does not answer is not. */
static enum lm_code report_unlistable(cJSON *problems, const struct lm_error *err)
{
    if (err->code != LM_NOT_FOUND && err->code != LM_CORRUPT)
        return problems->child && err->code != LM_CANCELLED ? LM_OK : err->code;
    add_problem(problems, "metadata", NULL, NULL, err->text);
    return LM_OK;
}

static GArray *items_new(void)
{
    GArray *items = g_array_new(FALSE, FALSE, sizeof(struct item));
    g_array_set_clear_func(items, item_clear);
    return items;
}

static enum lm_code check_items(const struct lm_version *version, GArray *items, size_t width,
                                cJSON *problems, struct lm_error *err)
{
    struct batch batch = {version->table->store, items};
    LM_TRY(lm_parallel(items->len, width, check_item, &batch, err));
    report_problems(items, problems);
    return LM_OK;
}

enum lm_code lm_answer_verify(struct lm_query_request *request, struct lm_error *err)
{
    LM_SCOPED_VERSION struct lm_version version = {0};
    LM_TRY(lm_query_version(request, request->arguments, &version, err));
    cJSON *problems = lm_json_set(request->answer, "problems", cJSON_CreateArray());
    if (!version.snapshot)
        return LM_OK;
    struct lm_lake *lake = request->context->lake;
    bool is_first_page = lm_query_offset(request, SIZE_MAX) == 0;
    if (is_first_page) {
        g_autoptr(GArray) metadata = items_new();
        /* What can't be loaded here fails again for the tree, which reports it. */
        add_metadata_items(&lm_lake_options(lake)->loader, &version, metadata, err);
        LM_TRY(check_items(&version, metadata, STAT_WIDTH, problems, err));
    }
    struct lm_tree *tree = NULL;
    if (lm_tree_get(lake, version.table, version.snapshot, &tree, err) != LM_OK)
        return report_unlistable(problems, err);
    lm_unref(*request->kept);
    *request->kept = tree;
    if (is_first_page) {
        set_totals(request, tree);
        report_duplicates(request, tree, problems);
    }

    bool deep = cJSON_IsTrue(lm_json_get(request->arguments, "deep"));
    g_autoptr(GArray) files = items_new();
    add_file_items(request, tree, deep, files);
    return check_items(&version, files, deep ? READ_WIDTH : STAT_WIDTH, problems, err);
}
