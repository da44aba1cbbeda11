#include "lakemount/stage/state.h"

#include <errno.h>
#include <limits.h>
#include <string.h>

#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/stage/journal.h"

enum {
    /* The kernel reports a close some time after the program has moved on. */
    CLOSE_WAIT_MS = 2000,
    RECEIPTS_KEPT = 1000,
};

enum lm_code lm_name_check(const char *what, const char *name, struct lm_error *err)
{
    g_autofree char *printable = lm_text_printable(name);
    if (!*name || strlen(name) > NAME_MAX || strchr(name, '/') || g_str_equal(name, ".") ||
        g_str_equal(name, "..") || !g_str_equal(printable, name))
        return lm_fail(
            err, LM_INVALID,
            "\"%s\" cannot name a %s; use 1 to %d bytes of printable UTF-8 with no slash", name,
            what, NAME_MAX);
    return LM_OK;
}

static char *stage_key(const char *dataset, const char *name)
{
    return g_strconcat(dataset, "/", name, NULL);
}

/* The caller holds the lock. */
static struct lm_stage *lookup(struct lm_publisher *publisher, const char *dataset,
                               const char *name)
{
    g_autofree char *key = stage_key(dataset, name);
    return g_hash_table_lookup(publisher->stages, key);
}

/* The caller holds the lock. */
static void enter(struct lm_stage *stage)
{
    g_hash_table_replace(stage->publisher->stages, stage_key(stage->dataset, stage->name),
                         lm_ref(stage));
}

/* The caller holds the lock, and a reference. */
static void withdraw(struct lm_stage *stage)
{
    g_autofree char *key = stage_key(stage->dataset, stage->name);
    const struct lm_stage *entered = g_hash_table_lookup(stage->publisher->stages, key);
    if (entered && g_str_equal(entered->id, stage->id))
        g_hash_table_remove(stage->publisher->stages, key);
}

/* The caller holds the lock. */
static bool is_shown(const struct lm_stage *stage)
{
    return stage && (stage->state == LM_STAGE_OPEN || stage->state == LM_STAGE_IN_DOUBT);
}

enum lm_code lm_stage_discard(struct lm_stage *stage, struct lm_error *err)
{
    LM_TRY(lm_stage_erase(stage, err));
    LM_LOCKED(&stage->publisher->lock);
    stage->state = LM_STAGE_GONE;
    withdraw(stage);
    return LM_OK;
}

/* A receipt must not answer for new work under its name. The caller holds naming. */
static enum lm_code free_name(struct lm_publisher *publisher, const char *dataset, const char *name,
                              struct lm_error *err)
{
    LM_SCOPED struct lm_stage *holder = NULL;
    {
        LM_LOCKED(&publisher->lock);
        holder = lm_ref(lookup(publisher, dataset, name));
        if (is_shown(holder))
            return lm_fail(err, LM_EXISTS, "there is already a stage %s", name);
    }
    return holder ? lm_stage_discard(holder, err) : LM_OK;
}

static cJSON *branch_heads(const struct lm_table *table)
{
    cJSON *heads = cJSON_CreateObject();
    for (size_t i = 0; table && i < table->metadata->ref_count; i++) {
        const struct lm_snapshot_ref *ref = &table->metadata->refs[i];
        if (ref->is_branch)
            lm_json_set_int(heads, ref->name, ref->snapshot_id);
    }
    return heads;
}

enum lm_code lm_stage_create(struct lm_publisher *publisher, struct lm_dataset *dataset,
                             const char *name, const struct lm_caller *owner,
                             struct lm_stage **stage, struct lm_error *err)
{
    const char *dataset_name = lm_dataset_name(dataset);
    LM_TRY(lm_publisher_check_writable(publisher, NULL, err));
    LM_TRY(lm_name_check("stage", name, err));
    {
        /* First, for a script that goes on to publish although its mkdir failed. */
        LM_LOCKED(&publisher->naming);
        LM_TRY(free_name(publisher, dataset_name, name, err));
    }
    LM_SCOPED struct lm_table *table = NULL;
    LM_TRY(lm_dataset_table(dataset, LM_FRESH, &table, err));
    LM_TRY(lm_publisher_check_writable(publisher, table, err));

    LM_LOCKED(&publisher->naming);
    LM_TRY(free_name(publisher, dataset_name, name, err));
    LM_TRY(lm_stage_make(publisher, dataset_name, name, owner, branch_heads(table), stage, err));
    (*stage)->stays_local = table && lm_location_is_local(table->root);
    LM_LOCKED(&publisher->lock);
    enter(*stage);
    return LM_OK;
}

struct lm_stage *lm_stage_find(struct lm_publisher *publisher, const struct lm_dataset *dataset,
                               const char *name)
{
    LM_LOCKED(&publisher->lock);
    struct lm_stage *stage = lookup(publisher, lm_dataset_name(dataset), name);
    return is_shown(stage) ? lm_ref(stage) : NULL;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp((*(struct lm_stage *const *)a)->name, (*(struct lm_stage *const *)b)->name);
}

/* The caller holds the lock. */
static GPtrArray *list_stages(struct lm_publisher *publisher, const char *dataset)
{
    GPtrArray *stages = g_ptr_array_new_with_free_func(lm_unref);
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, publisher->stages);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct lm_stage *stage = value;
        if (is_shown(stage) && g_str_equal(stage->dataset, dataset))
            g_ptr_array_add(stages, lm_ref(stage));
    }
    g_ptr_array_sort(stages, compare_names);
    return stages;
}

GPtrArray *lm_stage_list(struct lm_publisher *publisher, const struct lm_dataset *dataset)
{
    LM_LOCKED(&publisher->lock);
    return list_stages(publisher, lm_dataset_name(dataset));
}

/* The caller holds the lock. */
static enum lm_code no_such_stage(struct lm_publisher *publisher, const char *dataset,
                                  const char *name, struct lm_error *err)
{
    g_autoptr(GPtrArray) stages = list_stages(publisher, dataset);
    g_autofree const char **names = g_new0(const char *, stages->len + 1);
    for (guint i = 0; i < stages->len; i++)
        names[i] = ((struct lm_stage *)stages->pdata[i])->name;
    const char *suggestion = lm_text_suggest(name, names);
    if (suggestion)
        return lm_fail(err, LM_NOT_FOUND, "no such stage; did you mean \"%s\"?", suggestion);
    return lm_fail(err, LM_NOT_FOUND, "no such stage; name a directory in %s/staging", dataset);
}

/* The caller holds the lock. caller is NULL if the kernel has checked permissions. */
static enum lm_code claim(struct lm_stage *stage, const struct lm_caller *caller,
                          struct lm_error *err)
{
    struct lm_publisher *publisher = stage->publisher;
    if (caller && caller->uid != 0 && caller->uid != stage->owner.uid)
        return lm_fail(err, LM_DENIED,
                       "the stage belongs to user %u; only they and root may use it",
                       stage->owner.uid);
    int64_t deadline = lm_monotonic_ms() + CLOSE_WAIT_MS;
    while (stage->writers > 0 && lm_monotonic_ms() < deadline)
        lm_cond_wait_ms(&publisher->changed, &publisher->lock, deadline - lm_monotonic_ms());
    if (stage->writers > 0)
        return lm_fail(err, LM_BUSY,
                       "a staged file is still open for writing; close it and try again");
    if (stage->claimed)
        return lm_fail(err, LM_BUSY, "another command is using the stage; wait for it to end");
    if (stage->state == LM_STAGE_GONE)
        return lm_fail(err, LM_NOT_FOUND, "the stage has been removed");
    stage->claimed = true;
    lm_ref(stage);
    return LM_OK;
}

enum lm_code lm_stage_claim(struct lm_publisher *publisher, const struct lm_dataset *dataset,
                            const char *name, const struct lm_caller *caller,
                            struct lm_stage **stage, struct lm_error *err)
{
    LM_LOCKED(&publisher->lock);
    LM_SCOPED struct lm_stage *found = lm_ref(lookup(publisher, lm_dataset_name(dataset), name));
    if (!found)
        return no_such_stage(publisher, lm_dataset_name(dataset), name, err);
    LM_TRY(claim(found, caller, err));
    *stage = found;
    return LM_OK;
}

void lm_stage_release(struct lm_stage *stage)
{
    struct lm_publisher *publisher = stage->publisher;
    LM_LOCKED(&publisher->lock);
    stage->claimed = false;
    stage->bytes_sent = 0;
    stage->bytes_total = 0;
    lm_close_variable(&stage->fd);
    stage->fd = -1;
    lm_unref(stage);
}

static enum lm_code claim_open(struct lm_stage *stage, const struct lm_caller *caller,
                               struct lm_error *err)
{
    LM_LOCKED(&stage->publisher->lock);
    LM_TRY(claim(stage, caller, err));
    if (stage->state == LM_STAGE_OPEN)
        return LM_OK;
    stage->claimed = false;
    lm_unref(stage);
    if (stage->state == LM_STAGE_PUBLISHED)
        return lm_fail(err, LM_NOT_FOUND, "the stage has been published");
    return lm_fail(err, LM_BUSY, "the outcome of its publish is unknown; repeat the publish");
}

static enum lm_code remove_if_empty(struct lm_stage *stage, struct lm_error *err)
{
    g_autoptr(GPtrArray) names = NULL;
    LM_TRY(lm_directory_list(stage->files, &names, err));
    if (names->len > 0)
        return lm_fail(err, LM_EXISTS, "the stage is not empty");
    struct lm_error failure;
    struct lm_dataset *dataset = NULL;
    if (lm_uploads_exist(stage) &&
        (lm_lake_find(stage->publisher->lake, stage->dataset, &dataset, &failure) != LM_OK ||
         lm_uploads_abandon(stage, dataset, &failure) != LM_OK))
        lm_log(LM_WARNING, "%s: a removed stage left objects: %s", stage->dataset, failure.text);
    return lm_stage_discard(stage, err);
}

enum lm_code lm_stage_remove(struct lm_stage *stage, const struct lm_caller *caller,
                             struct lm_error *err)
{
    LM_TRY(claim_open(stage, caller, err));
    enum lm_code code = remove_if_empty(stage, err);
    lm_stage_release(stage);
    return code;
}

static enum lm_code rename_stage(struct lm_stage *stage, const char *name, struct lm_error *err)
{
    struct lm_publisher *publisher = stage->publisher;
    LM_LOCKED(&publisher->naming);
    LM_TRY(free_name(publisher, stage->dataset, name, err));
    LM_TRY(lm_stage_save(stage, name, err));
    LM_LOCKED(&publisher->lock);
    withdraw(stage);
    g_free(stage->name);
    stage->name = g_strdup(name);
    enter(stage);
    return LM_OK;
}

enum lm_code lm_stage_rename(struct lm_stage *stage, const char *name, struct lm_error *err)
{
    LM_TRY(lm_name_check("stage", name, err));
    int refusal = lm_stage_begin_write(stage);
    if (refusal)
        return lm_fail(err, refusal == EBUSY ? LM_BUSY : LM_NOT_FOUND,
                       "the stage is being published, or is gone");
    enum lm_code code = rename_stage(stage, name, err);
    lm_stage_end_write(stage);
    return code;
}

char *lm_stage_name(struct lm_stage *stage)
{
    LM_LOCKED(&stage->publisher->lock);
    return g_strdup(stage->name);
}

struct lm_caller lm_stage_owner(const struct lm_stage *stage)
{
    return stage->owner;
}

bool lm_stage_is_gone(struct lm_stage *stage)
{
    LM_LOCKED(&stage->publisher->lock);
    return !is_shown(stage);
}

const char *lm_stage_files(const struct lm_stage *stage)
{
    return stage->files;
}

int lm_stage_begin_write(struct lm_stage *stage)
{
    LM_LOCKED(&stage->publisher->lock);
    if (!is_shown(stage))
        return ENOENT;
    if (stage->claimed || stage->state == LM_STAGE_IN_DOUBT)
        return EBUSY;
    stage->writers++;
    return 0;
}

void lm_stage_end_write(struct lm_stage *stage)
{
    LM_LOCKED(&stage->publisher->lock);
    if (--stage->writers == 0)
        pthread_cond_broadcast(&stage->publisher->changed);
}

void lm_stage_note_change(struct lm_stage *stage, int fd, bool whole)
{
    lm_early_checksums_forget(stage->publisher->checksums, fd);
    if (whole && !stage->stays_local)
        lm_early_checksums_start(stage->publisher->checksums, fd);
}

enum lm_stage_state lm_stage_state(struct lm_stage *stage)
{
    LM_LOCKED(&stage->publisher->lock);
    return stage->state;
}

void lm_stage_set_state(struct lm_stage *stage, enum lm_stage_state state)
{
    LM_LOCKED(&stage->publisher->lock);
    stage->state = state;
    if (state == LM_STAGE_PUBLISHED)
        stage->published_ms = lm_time_now_ms();
}

struct lm_stage_status lm_stage_status(struct lm_stage *stage)
{
    LM_LOCKED(&stage->publisher->lock);
    const char *at_rest = stage->state == LM_STAGE_IN_DOUBT ? "unknown" : "open";
    return (struct lm_stage_status){stage->claimed ? "publishing" : at_rest, stage->created_ms,
                                    stage->bytes_sent, stage->bytes_total};
}

/* A reference to the oldest receipt if there are too many, else NULL. */
static struct lm_stage *surplus_receipt(struct lm_publisher *publisher)
{
    LM_LOCKED(&publisher->lock);
    struct lm_stage *oldest = NULL;
    size_t receipts = 0;
    GHashTableIter iterator;
    g_hash_table_iter_init(&iterator, publisher->stages);
    for (void *value; g_hash_table_iter_next(&iterator, NULL, &value);) {
        struct lm_stage *stage = value;
        if (stage->state != LM_STAGE_PUBLISHED)
            continue;
        receipts++;
        if (!oldest || stage->published_ms < oldest->published_ms)
            oldest = stage;
    }
    return receipts > RECEIPTS_KEPT ? lm_ref(oldest) : NULL;
}

void lm_stages_prune(struct lm_publisher *publisher)
{
    struct lm_error err;
    LM_LOCKED(&publisher->naming);
    LM_SCOPED struct lm_stage *oldest = surplus_receipt(publisher);
    if (oldest && lm_stage_discard(oldest, &err) != LM_OK)
        lm_log(LM_WARNING, "%s", err.text);
}

static void recover_stage(struct lm_publisher *publisher, const char *id)
{
    struct lm_error err;
    LM_SCOPED struct lm_stage *stage = NULL;
    g_autofree char *directory = g_build_filename(publisher->stages_directory, id, NULL);
    enum lm_code code = lm_stage_load(publisher, id, &stage, &err);
    if (code == LM_OK) {
        LM_LOCKED(&publisher->lock);
        if (!lookup(publisher, stage->dataset, stage->name))
            enter(stage);
        else
            code = lm_fail(&err, LM_CORRUPT, "another stage has the name %s", stage->name);
    } else if (code == LM_NOT_FOUND && g_uuid_string_is_valid(id)) {
        code = lm_remove_recursively(directory, &err);
    }
    if (code != LM_OK)
        lm_log(LM_WARNING, "%s is left as it is, and not shown: %s", directory, err.text);
}

enum lm_code lm_stages_recover(struct lm_publisher *publisher, struct lm_error *err)
{
    g_autoptr(GPtrArray) ids = NULL;
    LM_TRY(lm_directory_list(publisher->stages_directory, &ids, err));
    for (guint i = 0; i < ids->len; i++)
        recover_stage(publisher, ids->pdata[i]);
    return LM_OK;
}
