#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <string.h>

#include <cmocka.h>

#include "lakemount/iceberg/commit.h"

static struct lm_error err;

/* Its clock is centuries ahead of ours. */
static const char sample[] =
    "{'format-version':2,'table-uuid':'u','location':'s3a://b/t','last-sequence-number':4,"
    "'last-updated-ms':9000000000000,'last-column-id':5,'current-schema-id':0,"
    "'schemas':[{'type':'struct','schema-id':0,'fields':[]}],"
    "'properties':{'write.metadata.previous-versions-max':'1'},"
    "'metadata-log':[{'timestamp-ms':1,'metadata-file':'oldest'}],'vendor':1.10000000000000000001,"
    "'statistics':[{'snapshot-id':8,'statistics-path':'eight'},"
    "{'snapshot-id':7,'statistics-path':'seven'}],"
    "'partition-statistics':[{'snapshot-id':9007199254740993,'statistics-path':'first'}],"
    "'current-snapshot-id':9007199254740993,"
    "'refs':{'main':{'snapshot-id':9007199254740993,'type':'branch','max-snapshot-age-ms':5}},"
    "'snapshots':[{'snapshot-id':9007199254740993,'manifest-list':'/older/t/metadata/l'}]}";

static struct lm_table *table_of(struct lm_metadata *metadata, const char *location,
                                 const char *found_at)
{
    g_autoptr(GHashTable) properties = lm_properties_new();
    LM_SCOPED struct lm_store *store = NULL;
    assert_int_equal(lm_store_new(NULL, properties, &store, &err), LM_OK);
    return lm_table_new(metadata, store, location, found_at);
}

static struct lm_table *sample_at(const char *found_at)
{
    g_autofree char *text = g_strdelimit(g_strdup(sample), "'", '"');
    LM_SCOPED struct lm_metadata *metadata = NULL;
    assert_int_equal(lm_metadata_parse(text, strlen(text), &metadata, &err), LM_OK);
    return table_of(metadata, "s3://b/t/metadata/v1.metadata.json", found_at);
}

static struct lm_commit *snapshot_on(const struct lm_table *base, const char *branch, int64_t id)
{
    struct lm_commit *commit = lm_commit_new(base);
    cJSON *snapshot = cJSON_CreateObject();
    lm_json_set_int(snapshot, "snapshot-id", id);
    lm_json_set_int(snapshot, "sequence-number", base->metadata->last_sequence_number + 1);
    lm_json_set_int(snapshot, "timestamp-ms", lm_table_next_time_ms(base));
    lm_json_set_string(snapshot, "manifest-list", "l");
    lm_commit_add_snapshot(commit, snapshot);
    lm_commit_set_ref(commit, base, branch, true, id);
    return commit;
}

/* Frees commit. NULL if it was refused. */
static struct lm_table *applied(struct lm_commit *commit, const struct lm_table *current)
{
    LM_SCOPED struct lm_metadata *next = NULL;
    enum lm_code code = lm_commit_apply(commit, current, &next, &err);
    lm_commit_free(commit);
    return code == LM_OK
               ? lm_table_new(next, current->store, "s3://b/t/metadata/v2.metadata.json", NULL)
               : NULL;
}

static void moving_main_logs_it_and_keeps_the_rest(void **state)
{
    (void)state;
    LM_SCOPED struct lm_table *base = sample_at(NULL);
    LM_SCOPED struct lm_table *next = applied(snapshot_on(base, "main", 7), base);
    const struct lm_metadata *metadata = next->metadata;
    assert_int_equal(metadata->current_snapshot_id, 7);
    assert_int_equal(metadata->last_sequence_number, 5);
    assert_int_equal(metadata->log_count, 1);
    /* The sample's last writer had a clock two centuries ahead. */
    assert_true(llabs(metadata->log[0].timestamp_ms - g_get_real_time() / 1000) < 60000);
    assert_int_equal(
        lm_json_int(lm_metadata_ref(metadata, "main")->source, "max-snapshot-age-ms", 0), 5);
    assert_non_null(lm_metadata_snapshot(metadata, 9007199254740993));
    assert_non_null(strstr(metadata->text->str, "1.10000000000000000001"));
    assert_non_null(strstr(metadata->text->str, "s3a://b/t/metadata/v1.metadata.json"));
    assert_null(strstr(metadata->text->str, "oldest"));
}

static void a_commit_on_a_stale_base_conflicts(void **state)
{
    (void)state;
    LM_SCOPED struct lm_table *base = sample_at(NULL);
    LM_SCOPED struct lm_table *branched = applied(snapshot_on(base, "audit", 7), base);
    assert_int_equal(branched->metadata->current_snapshot_id, 9007199254740993);
    assert_int_equal(branched->metadata->log_count, 0);

    assert_null(applied(snapshot_on(base, "audit", 8), branched));
    assert_int_equal(err.code, LM_CONFLICT);
    assert_non_null(strstr(err.text, "moved audit"));
    assert_null(applied(snapshot_on(base, "main", 8), branched));
    assert_non_null(strstr(err.text, "sequence number 5"));

    struct lm_commit *removal = lm_commit_new(branched);
    lm_commit_remove_ref(removal, branched, "audit");
    LM_SCOPED struct lm_table *removed = applied(removal, branched);
    assert_null(lm_metadata_ref(removed->metadata, "audit"));
}

static void a_new_schema_never_reuses_column_ids(void **state)
{
    (void)state;
    LM_SCOPED struct lm_table *base = sample_at(NULL);
    struct lm_schema *schema = lm_schema_new(1);
    struct lm_commit *commits[] = {lm_commit_new(base), lm_commit_new(base)};
    lm_commit_set_schema(commits[0], base, schema);
    lm_commit_set_schema(commits[1], base, schema);
    lm_schema_free(schema);
    LM_SCOPED struct lm_table *next = applied(commits[0], base);
    assert_int_equal(next->metadata->schema->id, 1);
    assert_int_equal(next->metadata->last_column_id, 5);
    assert_null(applied(commits[1], next));
    assert_int_equal(err.code, LM_CONFLICT);
}

static void a_draft_is_created_once(void **state)
{
    (void)state;
    LM_SCOPED struct lm_table *other = sample_at(NULL);
    struct lm_table_definition definition = {other->metadata->schema, other->metadata->spec, NULL};
    LM_SCOPED struct lm_metadata *metadata = NULL;
    assert_int_equal(lm_metadata_create(&definition, "s3://b/t", &metadata, &err), LM_OK);
    LM_SCOPED struct lm_table *draft = table_of(metadata, NULL, NULL);
    draft->draft = true;
    struct lm_commit *commit = snapshot_on(draft, "main", 1);
    assert_int_equal(cJSON_GetArraySize(commit->requirements), 1);
    LM_SCOPED struct lm_table *created = applied(commit, draft);
    assert_int_equal(created->metadata->schemas->len, 1);
    assert_null(applied(snapshot_on(draft, "main", 2), created));
    assert_null(applied(snapshot_on(created, "main", 2), other));
    assert_non_null(strstr(err.text, "replaced the table"));
}

static void removing_snapshots_takes_what_depends_on_them(void **state)
{
    (void)state;
    LM_SCOPED struct lm_table *first = sample_at(NULL);
    LM_SCOPED struct lm_table *second = applied(snapshot_on(first, "main", 7), first);
    LM_SCOPED struct lm_table *third = applied(snapshot_on(second, "main", 8), second);
    struct lm_commit *commit = snapshot_on(third, "main", 9);
    lm_commit_set_ref(commit, third, "eight", false, 8);
    LM_SCOPED struct lm_table *base = applied(commit, third);
    assert_int_equal(base->metadata->statistics_count, 3);

    commit = lm_commit_new(base);
    lm_commit_remove_snapshots(commit, base, (int64_t[]){8, 9007199254740993}, 2);
    lm_commit_remove_property(commit, "write.metadata.previous-versions-max");
    assert_int_equal(cJSON_GetArraySize(commit->updates), 2 + 2 + 1);
    LM_SCOPED struct lm_table *next = applied(commit, base);
    const struct lm_metadata *metadata = next->metadata;
    assert_int_equal(metadata->snapshot_count, 2);
    assert_non_null(lm_metadata_snapshot(metadata, 7));
    assert_int_equal(metadata->current_snapshot_id, 9);
    assert_null(lm_metadata_ref(metadata, "eight"));
    assert_int_equal(metadata->log_count, 1);
    assert_int_equal(metadata->log[0].snapshot_id, 9);
    assert_int_equal(metadata->statistics_count, 1);
    assert_string_equal(metadata->statistics[0].location, "seven");
    assert_int_equal(g_hash_table_size(metadata->properties), 0);
    assert_int_equal(metadata->previous_count, 2);

    commit = lm_commit_new(third);
    lm_commit_remove_snapshots(commit, third, (int64_t[]){7}, 1);
    assert_null(applied(commit, base));
    assert_non_null(strstr(err.text, "moved main"));
}

static void paths_follow_a_table_only_if_it_has_moved(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"s3://b/t/", "s3n://b/t/data/x", "s3://b/t/data/x"},
        {"s3://b/t", "/older/t/data/x", "/older/t/data/x"},
        {"/new", "s3://b/t/data//x", "/new/data//x"},
        {"/new", "file:/older/t/data/x", "/new/data/x"},
        {"/new", "s3://b/t2/x", "s3://b/t2/x"},
        {"/new", "./data/a:b", "/new/data/a:b"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        LM_SCOPED struct lm_table *table = sample_at(cases[i][0]);
        g_autofree char *resolved = lm_table_resolve(table, cases[i][1]);
        assert_string_equal(resolved, cases[i][2]);
        assert_int_equal(table->read_only != NULL, cases[i][0][0] == '/');
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(moving_main_logs_it_and_keeps_the_rest),
        cmocka_unit_test(a_commit_on_a_stale_base_conflicts),
        cmocka_unit_test(a_new_schema_never_reuses_column_ids),
        cmocka_unit_test(a_draft_is_created_once),
        cmocka_unit_test(removing_snapshots_takes_what_depends_on_them),
        cmocka_unit_test(paths_follow_a_table_only_if_it_has_moved),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
