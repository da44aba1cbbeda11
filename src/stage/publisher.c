#include "lakemount/stage/state.h"

#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/stage/record.h"

static void free_activity(void *value)
{
    struct lm_activity *activity = value;
    g_queue_clear_full(&activity->outcomes, g_free);
    g_hash_table_destroy(activity->unanswered);
    g_free(activity);
}

struct lm_activity *lm_publisher_activity(struct lm_publisher *publisher,
                                          const struct lm_dataset *dataset)
{
    struct lm_activity *activity = g_hash_table_lookup(publisher->activities, dataset);
    if (!activity) {
        activity = g_new0(struct lm_activity, 1);
        activity->unanswered = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
        g_hash_table_insert(publisher->activities, (void *)dataset, activity);
    }
    return activity;
}

struct lm_activity *lm_request_activity(const struct lm_request *request)
{
    LM_LOCKED(&request->publisher->lock);
    return lm_publisher_activity(request->publisher, request->dataset);
}

void lm_task_progress_begin(struct lm_task_progress *progress, const char *phase, uint64_t total)
{
    if (!progress)
        return;
    progress->done = 0;
    progress->total = total;
    progress->phase = phase;
}

enum lm_code lm_publisher_check_writable(const struct lm_publisher *publisher,
                                         const struct lm_table *table, struct lm_error *err)
{
    if (!publisher->stages_directory)
        return lm_fail(err, LM_READ_ONLY, "the mount is read-only; mount it without ro");
    if (table && table->read_only)
        return lm_fail(err, LM_READ_ONLY, "%s", table->read_only);
    return LM_OK;
}

/* A dataset's name may be as long as a file's, which leaves no room for a suffix. */
static char *dataset_record_name(const char *dataset)
{
    g_autofree char *digest = g_compute_checksum_for_string(G_CHECKSUM_SHA256, dataset, -1);
    return g_strconcat(digest, ".json", NULL);
}

static enum lm_code recover_datasets(struct lm_publisher *publisher, struct lm_error *err)
{
    g_autoptr(GPtrArray) names = NULL;
    LM_TRY(lm_directory_list(publisher->datasets_directory, &names, err));
    for (guint i = 0; i < names->len; i++) {
        struct lm_error failure;
        g_autoptr(cJSON) record = NULL;
        if (!g_str_has_suffix(names->pdata[i], ".json"))
            continue;
        if (lm_record_read(publisher->datasets_directory, names->pdata[i], &record, &failure))
            lm_log(LM_WARNING, "a new dataset is not shown: %s", failure.text);
        else if (lm_json_string(record, "name"))
            lm_lake_declare(publisher->lake, lm_json_string(record, "name"));
    }
    return LM_OK;
}

static enum lm_code recover(struct lm_publisher *publisher, const char *state_directory,
                            struct lm_error *err)
{
    publisher->stages_directory = g_build_filename(state_directory, "stages", NULL);
    publisher->work_directory = g_build_filename(state_directory, "lakemount-work", NULL);
    LM_TRY(lm_remove_recursively(publisher->work_directory, err));
    publisher->datasets_directory = g_build_filename(state_directory, "datasets", NULL);
    LM_TRY(lm_directory_make_private(publisher->stages_directory, err));
    LM_TRY(lm_directory_make_private(publisher->datasets_directory, err));
    LM_TRY(lm_directory_sync(state_directory, err));
    LM_TRY(lm_early_checksums_new(&publisher->checksums, err));
    LM_TRY(recover_datasets(publisher, err));
    return lm_stages_recover(publisher, err);
}

enum lm_code lm_publisher_new(const struct lm_publisher_options *options,
                              struct lm_publisher **publisher, struct lm_error *err)
{
    struct lm_publisher *made = g_new0(struct lm_publisher, 1);
    made->lake = options->lake;
    made->pins = options->pins;
    pthread_mutex_init(&made->naming, NULL);
    pthread_mutex_init(&made->lock, NULL);
    lm_cond_init(&made->changed);
    made->stages = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, lm_unref);
    made->activities = g_hash_table_new_full(NULL, NULL, NULL, free_activity);
    if (options->state_directory && recover(made, options->state_directory, err) != LM_OK) {
        lm_publisher_free(made);
        return err->code;
    }
    *publisher = made;
    return LM_OK;
}

void lm_publisher_free(struct lm_publisher *publisher)
{
    if (!publisher)
        return;
    lm_early_checksums_free(publisher->checksums);
    g_hash_table_destroy(publisher->stages);
    g_hash_table_destroy(publisher->activities);
    pthread_cond_destroy(&publisher->changed);
    pthread_mutex_destroy(&publisher->lock);
    pthread_mutex_destroy(&publisher->naming);
    g_free(publisher->stages_directory);
    g_free(publisher->datasets_directory);
    g_free(publisher->work_directory);
    g_free(publisher);
}

enum lm_code lm_publisher_check_dataset(const struct lm_publisher *publisher, const char *name,
                                        struct lm_error *err)
{
    LM_TRY(lm_publisher_check_writable(publisher, NULL, err));
    LM_TRY(lm_catalog_check_name(lm_lake_options(publisher->lake)->catalog, name, err));
    if (!lm_lake_selects(publisher->lake, name))
        return lm_fail(err, LM_DENIED, "datasets= leaves %s out; mount with a wider pattern", name);
    return LM_OK;
}

enum lm_code lm_publisher_add_dataset(struct lm_publisher *publisher, const char *name,
                                      struct lm_dataset **dataset, struct lm_error *err)
{
    LM_TRY(lm_publisher_check_dataset(publisher, name, err));
    LM_LOCKED(&publisher->naming);
    *dataset = lm_lake_declare(publisher->lake, name);
    g_autofree char *file = dataset_record_name(name);
    g_autoptr(cJSON) record = lm_record_new();
    lm_json_set_string(record, "name", name);
    if (lm_record_write(publisher->datasets_directory, file, record, err) == LM_OK)
        return LM_OK;
    lm_lake_undeclare(*dataset);
    return err->code;
}

static enum lm_code undeclare(struct lm_publisher *publisher, struct lm_dataset *dataset,
                              struct lm_error *err)
{
    g_autofree char *file = dataset_record_name(lm_dataset_name(dataset));
    LM_TRY(lm_record_remove(publisher->datasets_directory, file, err));
    lm_lake_undeclare(dataset);
    return LM_OK;
}

enum lm_code lm_publisher_remove_dataset(struct lm_publisher *publisher, struct lm_dataset *dataset,
                                         struct lm_error *err)
{
    LM_TRY(lm_publisher_check_writable(publisher, NULL, err));
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_dataset_table(dataset, LM_FRESH, &table, err));
    if (table)
        return lm_fail(err, LM_EXISTS,
                       "%s has been published; to remove it, run: lakemount drop MOUNTPOINT/%s",
                       lm_dataset_name(dataset), lm_dataset_name(dataset));
    LM_LOCKED(&publisher->naming);
    g_autoptr(GPtrArray) stages = lm_stage_list(publisher, dataset);
    if (stages->len > 0)
        return lm_fail(err, LM_EXISTS, "%s has stages; abort them first", lm_dataset_name(dataset));
    return undeclare(publisher, dataset, err);
}

void lm_publisher_note_registered(struct lm_publisher *publisher, struct lm_dataset *dataset)
{
    struct lm_error err;
    LM_LOCKED(&publisher->naming);
    if (undeclare(publisher, dataset, &err) != LM_OK)
        lm_log(LM_WARNING, "%s", err.text);
}
