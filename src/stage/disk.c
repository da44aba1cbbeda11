/* A stage's directory in state_dir. It counts only while it holds the stage's record, which is
 * written last and removed first. */
#include "lakemount/stage/state.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/base/random.h"
#include "lakemount/stage/record.h"

static void destroy_stage(void *object)
{
    struct lm_stage *stage = object;
    g_free(stage->files);
    cJSON_Delete(stage->base);
    g_free(stage->directory);
    g_free(stage->id);
    g_free(stage->dataset);
    g_free(stage->name);
    g_free(stage);
}

static struct lm_stage *stage_new(struct lm_publisher *publisher, const char *id)
{
    struct lm_stage *stage = g_new0(struct lm_stage, 1);
    lm_shared_init(&stage->shared, destroy_stage);
    stage->publisher = publisher;
    stage->id = g_strdup(id);
    stage->directory = g_build_filename(publisher->stages_directory, id, NULL);
    stage->files = g_build_filename(stage->directory, "files", NULL);
    stage->fd = -1;
    return stage;
}

enum lm_code lm_stage_save(const struct lm_stage *stage, const char *name, struct lm_error *err)
{
    g_autoptr(cJSON) record = lm_record_new();
    lm_json_set_string(record, "dataset", stage->dataset);
    lm_json_set_string(record, "name", name);
    lm_json_set_int(record, "uid", stage->owner.uid);
    lm_json_set_int(record, "gid", stage->owner.gid);
    lm_json_set_int(record, "created-ms", stage->created_ms);
    lm_json_set(record, "base", cJSON_Duplicate(stage->base, true));
    return lm_record_write(stage->directory, LM_STAGE_RECORD, record, err);
}

static enum lm_code write_stage(struct lm_stage *stage, struct lm_error *err)
{
    if (mkdir(stage->directory, 0700) != 0 || mkdir(stage->files, 0700) != 0)
        return lm_state_failure(lm_fail_errno(err, errno, "cannot create %s", stage->files), err);
    LM_TRY(lm_stage_save(stage, stage->name, err));
    return lm_state_failure(lm_directory_sync(stage->publisher->stages_directory, err), err);
}

static void remove_tree(const char *path)
{
    struct lm_error err;
    if (lm_remove_recursively(path, &err) != LM_OK)
        lm_log(LM_WARNING, "%s is left until the next mount: %s", path, err.text);
}

enum lm_code lm_stage_make(struct lm_publisher *publisher, const char *dataset, const char *name,
                           const struct lm_caller *owner, cJSON *base, struct lm_stage **stage,
                           struct lm_error *err)
{
    LM_SCOPED struct lm_stage *made = stage_new(publisher, lm_uuid_random().text);
    made->dataset = g_strdup(dataset);
    made->name = g_strdup(name);
    made->owner = (struct lm_caller){.uid = owner->uid, .gid = owner->gid};
    made->created_ms = lm_time_now_ms();
    made->base = base;
    if (write_stage(made, err) != LM_OK) {
        remove_tree(made->directory);
        return err->code;
    }
    *stage = g_steal_pointer(&made);
    return LM_OK;
}

static enum lm_code read_state(struct lm_stage *stage, struct lm_error *err)
{
    struct stat status;
    g_autofree char *receipt = g_build_filename(stage->directory, LM_RECEIPT_RECORD, NULL);
    if (stat(receipt, &status) == 0) {
        stage->state = LM_STAGE_PUBLISHED;
        stage->published_ms = status.st_mtim.tv_sec * 1000 + status.st_mtim.tv_nsec / 1000000;
        lm_stage_erase_files(stage);
        return LM_OK;
    }
    if (errno != ENOENT)
        return lm_state_failure(lm_fail_errno(err, errno, "cannot read %s", receipt), err);
    if (lm_record_exists(stage->directory, LM_JOURNAL_RECORD))
        stage->state = LM_STAGE_IN_DOUBT;
    if (stat(stage->files, &status) != 0)
        return lm_state_failure(lm_fail_errno(err, errno, "cannot open %s", stage->files), err);
    return LM_OK;
}

enum lm_code lm_stage_load(struct lm_publisher *publisher, const char *id, struct lm_stage **stage,
                           struct lm_error *err)
{
    LM_SCOPED struct lm_stage *loaded = stage_new(publisher, id);
    g_autoptr(cJSON) record = NULL;
    LM_TRY(lm_record_read(loaded->directory, LM_STAGE_RECORD, &record, err));
    int64_t uid = lm_json_int(record, "uid", -1);
    loaded->dataset = g_strdup(lm_json_string(record, "dataset"));
    loaded->name = g_strdup(lm_json_string(record, "name"));
    loaded->owner = (struct lm_caller){.uid = uid, .gid = lm_json_int(record, "gid", 0)};
    loaded->created_ms = lm_json_int(record, "created-ms", 0);
    loaded->base = cJSON_Duplicate(lm_json_get(record, "base"), true);
    if (!loaded->dataset || !loaded->name || uid < 0 || !cJSON_IsObject(loaded->base))
        return lm_fail(err, LM_CORRUPT, "%s/%s is incomplete", loaded->directory, LM_STAGE_RECORD);
    LM_TRY(read_state(loaded, err));
    *stage = g_steal_pointer(&loaded);
    return LM_OK;
}

void lm_stage_erase_files(const struct lm_stage *stage)
{
    g_autofree char *converted = g_build_filename(stage->directory, LM_CONVERTED_DIRECTORY, NULL);
    remove_tree(stage->files);
    remove_tree(converted);
}

enum lm_code lm_stage_erase(const struct lm_stage *stage, struct lm_error *err)
{
    LM_TRY(lm_record_remove(stage->directory, LM_STAGE_RECORD, err));
    remove_tree(stage->directory);
    return LM_OK;
}
