/* The commit loop and a stage's journal, against a catalog that answers from a script. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "catalog/backend.h"
#include "lakemount/base/file.h"
#include "lakemount/base/random.h"
#include "lakemount/base/walk.h"
#include "lakemount/iceberg/snapshot/change.h"
#include "lakemount/lake/fileset.h"
#include "lakemount/maintain/refs.h"
#include "lakemount/publish/publish.h"

#define NAME "db.t"

/* The script has a word for each commit; after the last, commits succeed. A word's letters are
 * events, in order:
 *   a  the commit is applied          r  a rival appends        w  a rival replaces everything
 *   h  the commit is held on its way  l  the held commit lands  d  loads fail from now on
 *   C  the answer is a conflict       U  there is no answer     F  the answer is a refusal */
struct scripted {
    struct lm_catalog catalog;
    struct lm_table *table;
    char **script;
    size_t commits;
    struct lm_commit *held;
    bool down;
    bool keeps_no_history;
};

static struct {
    char *directory;
    struct lm_http *http;
    struct lm_budget budget;
    struct lm_loader loader;
    struct scripted *catalog;
    struct lm_lake *lake;
    struct lm_pins *pins;
    struct lm_request request;
} rig;
static struct lm_error err;

static enum lm_code apply(const struct lm_commit *commit, struct lm_error *failure)
{
    struct lm_table *before = rig.catalog->table;
    LM_SCOPED struct lm_metadata *next = NULL;
    LM_TRY(lm_commit_apply(commit, before, &next, failure));
    rig.catalog->table = lm_table_new(next, before->store, NULL, NULL);
    lm_unref(before);
    return LM_OK;
}

static void commit_as_rival(bool replaces)
{
    struct lm_table *base = rig.catalog->table;
    g_autoptr(GString) list = NULL;
    assert_int_equal(lm_fileset_encode(base->metadata->schema, NULL, 0, &list, &err), LM_OK);
    g_autofree char *location = g_strdup_printf("%s/rival-%s", base->root, lm_uuid_random().text);
    assert_int_equal(lm_store_put(base->store, location, list->str, list->len, &err), LM_OK);
    struct lm_new_file file = {
        .location = location, .format = LM_FORMAT_AVRO, .size = (int64_t)list->len};
    struct lm_change change = {.snapshot_id = lm_random_id(),
                               .branch = LM_MAIN_BRANCH,
                               .parent_id = base->metadata->current_snapshot_id,
                               .added = &file,
                               .added_count = 1,
                               .remove_all = replaces};
    g_autoptr(GPtrArray) written = g_ptr_array_new_with_free_func(g_free);
    struct lm_commit *commit = lm_commit_new(base);
    assert_int_equal(lm_change_write(&rig.loader, base, &change, commit, written, &err), LM_OK);
    assert_int_equal(apply(commit, &err), LM_OK);
    lm_commit_free(commit);
}

/* As Nessie shows a table: one snapshot, with no parent. */
static struct lm_table *without_history(const struct lm_table *table)
{
    g_autoptr(cJSON) json = NULL;
    const GString *whole = table->metadata->text;
    assert_int_equal(lm_json_parse(whole->str, whole->len, &json, &err), LM_OK);
    cJSON *snapshots = lm_json_get(json, "snapshots");
    while (cJSON_GetArraySize(snapshots) > 1)
        cJSON_DeleteItemFromArray(snapshots, 0);
    cJSON_DeleteItemFromObject(cJSON_GetArrayItem(snapshots, 0), "parent-snapshot-id");
    cJSON_DeleteItemFromObject(json, "snapshot-log");
    g_autofree char *text = lm_json_print(json, false);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    assert_int_equal(lm_metadata_parse(text, strlen(text), &metadata, &err), LM_OK);
    return lm_table_new(metadata, table->store, NULL, NULL);
}

static enum lm_code load(struct lm_catalog *catalog, G_GNUC_UNUSED const char *name,
                         G_GNUC_UNUSED struct lm_table *known, struct lm_table **table,
                         struct lm_error *failure)
{
    const struct scripted *scripted = (struct scripted *)catalog;
    if (scripted->down)
        return lm_fail(failure, LM_IO, "the catalog is down");
    *table =
        scripted->keeps_no_history ? without_history(scripted->table) : lm_ref(scripted->table);
    return LM_OK;
}

static enum lm_code answer(struct lm_catalog *catalog, const char *name,
                           G_GNUC_UNUSED struct lm_table *base, const struct lm_commit *commit,
                           struct lm_table **table, struct lm_error *failure)
{
    struct scripted *scripted = (struct scripted *)catalog;
    bool scripted_commit = scripted->commits < g_strv_length(scripted->script);
    const char *word = scripted_commit ? scripted->script[scripted->commits] : "a";
    scripted->commits++;
    for (const char *event = word; *event; event++) {
        if (*event == 'a' || *event == 'l')
            LM_TRY(apply(*event == 'a' ? commit : scripted->held, failure));
        else if (*event == 'r' || *event == 'w')
            commit_as_rival(*event == 'w');
        else if (*event == 'h')
            scripted->held =
                g_memdup2(&(struct lm_commit){cJSON_Duplicate(commit->requirements, true),
                                              cJSON_Duplicate(commit->updates, true)},
                          sizeof *commit);
        else if (*event == 'd')
            scripted->down = true;
        else
            return lm_fail(failure,
                           *event == 'C'   ? LM_CONFLICT
                           : *event == 'U' ? LM_UNKNOWN
                                           : LM_DENIED,
                           "as scripted");
    }
    return load(catalog, name, NULL, table, failure);
}

static void clear_catalog(struct lm_catalog *catalog)
{
    struct scripted *scripted = (struct scripted *)catalog;
    g_clear_pointer(&scripted->held, lm_commit_free);
    g_strfreev(scripted->script);
    lm_unref(scripted->table);
}

static void script(const char *words)
{
    g_strfreev(rig.catalog->script);
    rig.catalog->script = g_strsplit(words, " ", -1);
    rig.catalog->commits = 0;
    rig.catalog->down = false;
}

/* Starts from what the state directory holds, as a mount does after a crash. */
static void restart(void)
{
    lm_publisher_free(rig.request.publisher);
    g_autofree char *state = g_build_filename(rig.directory, "state", NULL);
    struct lm_publisher_options options = {rig.lake, rig.pins, state};
    assert_int_equal(lm_publisher_new(&options, &rig.request.publisher, &err), LM_OK);
}

static void stage(const char *name)
{
    LM_SCOPED struct lm_stage *made = NULL;
    assert_int_equal(lm_stage_create(rig.request.publisher, rig.request.dataset, name,
                                     rig.request.caller, &made, &err),
                     LM_OK);
    g_autofree char *path = g_build_filename(lm_stage_files(made), name, NULL);
    assert_true(g_file_set_contents(path, name, -1, NULL));
}

static enum lm_code publish(const char *name)
{
    g_autoptr(GPtrArray) none = g_ptr_array_new();
    struct lm_publish_options options = {.mode = LM_MODE_APPEND, .inputs = none, .removals = none};
    g_string_truncate(rig.request.outcome, 0);
    return lm_publish(&rig.request, name, &options, &err);
}

static struct lm_table *new_fileset(struct lm_store *store)
{
    struct lm_schema *schema = lm_fileset_schema();
    struct lm_spec *spec = lm_spec_new(0);
    g_autoptr(GHashTable) properties = lm_properties_new();
    lm_properties_set(properties, "lakemount.fileset", "1");
    g_autofree char *location = g_build_filename(rig.directory, "t", NULL);
    LM_SCOPED struct lm_metadata *metadata = NULL;
    assert_int_equal(lm_metadata_create(&(struct lm_table_definition){schema, spec, properties},
                                        location, &metadata, &err),
                     LM_OK);
    lm_spec_free(spec);
    lm_schema_free(schema);
    return lm_table_new(metadata, store, NULL, NULL);
}

/* A file set with one version, and a stage "s" that is ready. */
static int set_up(G_GNUC_UNUSED void **state)
{
    static const struct lm_catalog_ops ops = {
        .load = load, .commit = answer, .clear = clear_catalog};
    static const char *const every_dataset[] = {NULL};
    static const struct lm_caller caller = {0};
    memset(&rig, 0, sizeof rig);
    rig.directory = g_dir_make_tmp("lakemount-loop-XXXXXX", NULL);
    rig.budget.limit = 64 << 20;
    g_autoptr(GHashTable) properties = lm_properties_new();
    LM_SCOPED struct lm_store *store = NULL;
    assert_int_equal(lm_http_new(properties, 5000, &rig.http, &err), LM_OK);
    assert_int_equal(lm_store_new(rig.http, properties, &store, &err), LM_OK);
    assert_int_equal(
        lm_cache_new(&(struct lm_cache_options){.budget = &rig.budget}, &rig.loader.cache, &err),
        LM_OK);
    rig.loader.memo = lm_memo_new(&rig.budget);
    rig.loader.budget = &rig.budget;
    rig.catalog =
        lm_catalog_new(sizeof *rig.catalog, &ops, &(struct lm_catalog_options){.store = store});
    rig.catalog->table = new_fileset(store);
    rig.lake = lm_lake_new(&(struct lm_lake_options){.catalog = &rig.catalog->catalog,
                                                     .loader = rig.loader,
                                                     .budget = &rig.budget,
                                                     .dataset_globs = every_dataset,
                                                     .timeout_ms = 60000});
    rig.pins = lm_pins_new();
    rig.request =
        (struct lm_request){NULL, lm_lake_declare(rig.lake, NAME), &caller, g_string_new(NULL)};
    restart();
    script("");
    stage("first");
    assert_int_equal(publish("first"), LM_OK);
    stage("s");
    return 0;
}

static int tear_down(G_GNUC_UNUSED void **state)
{
    lm_publisher_free(rig.request.publisher);
    g_string_free(rig.request.outcome, TRUE);
    lm_pins_free(rig.pins);
    lm_lake_free(rig.lake);
    lm_memo_free(rig.loader.memo);
    lm_cache_free(rig.loader.cache);
    lm_catalog_free(&rig.catalog->catalog);
    lm_http_free(rig.http);
    enum lm_code code = lm_remove_recursively(rig.directory, &err);
    g_free(rig.directory);
    return code;
}

struct census {
    int lists;   /* manifest lists */
    int uploads; /* of the stage's file */
};

static enum lm_code count_object(void *context, const FTSENT *entry, const char *path,
                                 G_GNUC_UNUSED struct lm_error *failure)
{
    struct census *census = context;
    census->lists += g_str_has_prefix(entry->fts_name, "snap-");
    census->uploads += g_str_has_prefix(path, "t.files/") && g_str_equal(entry->fts_name, "s");
    return LM_OK;
}

/* The stage is in this many snapshots, each snapshot has its list, and so much else is stored. */
static void assert_stored(int commits, int spare_lists, int uploads)
{
    const struct lm_metadata *metadata = rig.catalog->table->metadata;
    int found = 0;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        found += !g_strcmp0(lm_snapshot_summary(&metadata->snapshots[i], "lakemount.stage"), "s");
        assert_true(g_file_test(metadata->snapshots[i].manifest_list, G_FILE_TEST_EXISTS));
    }
    struct census census = {0};
    assert_int_equal(lm_walk(rig.directory, FTS_PHYSICAL, count_object, &census, &err), LM_OK);
    assert_int_equal(found, commits);
    assert_int_equal(census.lists - (int)metadata->snapshot_count, spare_lists);
    assert_int_equal(census.uploads, uploads);
}

static void every_answer_ends_in_one_commit(G_GNUC_UNUSED void **state)
{
    static const struct {
        const char *script;
        size_t sent;
        int spare_lists;
    } cases[] = {
        {"a", 1, 0},   {"rC", 2, 0},   {"rC rrC", 3, 0}, {"C", 2, 0},     {"aC", 1, 0},
        {"arC", 1, 0}, {"arrC", 1, 0}, {"aU", 1, 0},     {"arU", 1, 0},   {"U", 2, 1},
        {"rU", 2, 1},  {"rrU", 2, 1},  {"hU la", 2, 1},  {"hC la", 2, 1},
    };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(cases); i++) {
        set_up(NULL);
        rig.catalog->keeps_no_history = i % 2;
        script(cases[i / 2].script);
        if (publish("s") != LM_OK)
            fail_msg("%s: %s", cases[i / 2].script, err.text);
        assert_int_equal(rig.catalog->commits, cases[i / 2].sent);
        assert_stored(1, cases[i / 2].spare_lists, 1);
        tear_down(NULL);
    }
}

static void a_refusal_deletes_its_manifests_and_keeps_the_stage(G_GNUC_UNUSED void **state)
{
    script("F");
    assert_int_equal(publish("s"), LM_IO);
    assert_stored(0, 0, 1);
    assert_int_equal(publish("s"), LM_OK);
    assert_stored(1, 0, 1);
}

static void a_conflict_that_no_history_explains_deletes_nothing(G_GNUC_UNUSED void **state)
{
    rig.catalog->keeps_no_history = true;
    script("awwC");
    assert_int_equal(publish("s"), LM_CONFLICT);
    assert_non_null(strstr(err.text, "force=yes"));
    assert_stored(1, 0, 1);
    assert_int_equal(lm_abort(&rig.request, "s", &err), LM_OK);
    assert_stored(1, 0, 1);
}

static void the_journal_settles_a_commit_after_a_crash(G_GNUC_UNUSED void **state)
{
    script("adU");
    assert_int_equal(publish("s"), LM_UNKNOWN);
    for (int restarts = 0; restarts < 2; restarts++) { /* from the journal, then from the receipt */
        restart();
        script("");
        assert_int_equal(publish("s"), LM_OK);
        assert_non_null(strstr(rig.request.outcome->str, "repeat=yes"));
        assert_int_equal(rig.catalog->commits, 0);
    }
    assert_stored(1, 0, 1);
}

static void a_repeat_sends_the_same_snapshot(G_GNUC_UNUSED void **state)
{
    script("hdU");
    assert_int_equal(publish("s"), LM_UNKNOWN);
    restart();
    script("la");
    assert_int_equal(publish("s"), LM_OK);
    assert_stored(1, 1, 1);
}

static void abort_deletes_uploads_only_once_they_are_beaten(G_GNUC_UNUSED void **state)
{
    script("dU");
    assert_int_equal(publish("s"), LM_UNKNOWN);
    script("");
    assert_int_equal(lm_abort(&rig.request, "s", &err), LM_OK);
    assert_stored(0, 1, 1);
    stage("s");
    script("rdU");
    assert_int_equal(publish("s"), LM_UNKNOWN);
    assert_stored(0, 2, 2);
    script("");
    assert_int_equal(lm_abort(&rig.request, "s", &err), LM_OK);
    assert_stored(0, 2, 1);
}

static void a_rollback_is_retried_unless_it_expects_a_head(G_GNUC_UNUSED void **state)
{
    int64_t first = rig.catalog->table->metadata->current_snapshot_id;
    g_autofree char *target = g_strdup_printf("%" G_GINT64_FORMAT, first);
    assert_int_equal(publish("s"), LM_OK);
    struct lm_ref_options options = {
        .expect = {true, rig.catalog->table->metadata->current_snapshot_id}};
    script("ra");
    assert_int_equal(lm_rollback(&rig.request, target, &options, &err), LM_CONFLICT);
    script("ra ra rU");
    options.expect.given = false;
    assert_int_equal(lm_rollback(&rig.request, target, &options, &err), LM_OK);
    assert_int_equal(rig.catalog->table->metadata->current_snapshot_id, first);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_answer_ends_in_one_commit),
        TEST(a_refusal_deletes_its_manifests_and_keeps_the_stage),
        TEST(a_conflict_that_no_history_explains_deletes_nothing),
        TEST(the_journal_settles_a_commit_after_a_crash),
        TEST(a_repeat_sends_the_same_snapshot),
        TEST(abort_deletes_uploads_only_once_they_are_beaten),
        TEST(a_rollback_is_retried_unless_it_expects_a_head),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
