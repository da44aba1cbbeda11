/* Decides which of the metadata files in a table's locations may go. One may be the table's own
 * past, a commit that lost, or the present of another table. */
#include "lakemount/base/location.h"
#include "lakemount/base/notes.h"
#include "lakemount/base/text.h"
#include "lakemount/catalog/metadata_name.h"
#include "maintain/sweep/spool.h"

enum {
    READ_WIDTH = 4,
    HINT_LIMIT = 4096,
};

enum verdict {
    KEEP,
    DELETE,
    INSPECT,
    ORPHAN, /* it is no table's metadata, so its name says nothing of whose it is */
};

struct choice {
    struct lm_sweep *sweep;
    char *directory; /* of the current file, canonical */
    enum lm_naming naming;
    int64_t number; /* of the current file */
    int64_t hinted; /* INT64_MAX if there is no version hint */
    int64_t obsolete_before_ms;
    int64_t lowest_kept; /* the lowest number among the logged files that stay */
    enum verdict *verdicts;
    pthread_mutex_t lock; /* guards the sweep, while files are inspected */
};

enum lm_code lm_sweep_read_metadata(const struct lm_sweep *sweep, const char *location,
                                    struct lm_metadata **metadata, struct lm_error *err)
{
    g_autoptr(GString) bytes = NULL;
    enum lm_code code =
        lm_store_get(sweep->table->store, location, LM_METADATA_LIMIT, &bytes, NULL, err);
    /* Too long to read is not the same as damaged. */
    if (code != LM_OK)
        return code == LM_CORRUPT ? err->code = LM_UNSUPPORTED : code;
    if (lm_metadata_parse(bytes->str, bytes->len, metadata, err) != LM_OK)
        return lm_error_wrap(err, "%s", location);
    return LM_OK;
}

static bool classify(const char *location, enum lm_naming *naming, int64_t *number)
{
    return lm_metadata_file_classify(lm_location_base(location), naming, number);
}

enum lm_code lm_sweep_check_history(const struct lm_sweep *sweep, struct lm_error *err)
{
    const struct lm_table *table = sweep->table;
    enum lm_naming naming;
    int64_t number;
    if (lm_catalog_is_directory(lm_dataset_options(sweep->request->dataset)->catalog) ||
        !classify(table->metadata_location, &naming, &number))
        return LM_OK;
    LM_SCOPED struct lm_metadata *stored = NULL;
    LM_TRY(lm_sweep_read_metadata(sweep, table->metadata_location, &stored, err));
    for (size_t i = 0; i < stored->snapshot_count; i++) {
        if (!lm_metadata_snapshot(table->metadata, stored->snapshots[i].id))
            return lm_fail(err, LM_UNSUPPORTED,
                           "the catalog shows only part of the history that %s holds; use the "
                           "catalog's own clean-up",
                           table->metadata_location);
    }
    return LM_OK;
}

static const struct lm_snapshot *retained(const struct lm_sweep *sweep, int64_t id)
{
    return g_hash_table_contains(sweep->expiring, &id)
               ? NULL
               : lm_metadata_snapshot(sweep->table->metadata, id);
}

/* A metadata file is obsolete once a snapshot that it lists has expired. Java engines keep every
 * file of the log whatever it lists, so a table that they write to does too. */
static int64_t obsolete_before_ms(const struct lm_sweep *sweep)
{
    if (sweep->kind == LM_SWEEP_ALL)
        return INT64_MAX;
    const struct lm_metadata *metadata = sweep->table->metadata;
    int64_t before_ms = INT64_MIN;
    for (size_t i = 0; i < metadata->snapshot_count; i++) {
        const struct lm_snapshot *snapshot = retained(sweep, metadata->snapshots[i].id);
        if (lm_snapshot_is_by_java(snapshot))
            return INT64_MIN;
        if (snapshot && snapshot->parent_id != LM_NO_SNAPSHOT &&
            !retained(sweep, snapshot->parent_id))
            before_ms = MAX(before_ms, snapshot->timestamp_ms);
    }
    return before_ms;
}

static int64_t lowest_kept(const struct choice *choice)
{
    const struct lm_metadata *metadata = choice->sweep->table->metadata;
    int64_t lowest = choice->number;
    for (size_t i = 0; i < metadata->previous_count; i++) {
        enum lm_naming naming;
        int64_t number;
        if (metadata->previous[i].timestamp_ms >= choice->obsolete_before_ms &&
            classify(metadata->previous[i].location, &naming, &number))
            lowest = MIN(lowest, number);
    }
    return lowest;
}

static enum lm_code read_hint(struct choice *choice, struct lm_error *err)
{
    const struct lm_table *table = choice->sweep->table;
    g_autofree char *directory = lm_location_parent(table->metadata_location);
    g_autofree char *location = lm_location_join(directory, LM_VERSION_HINT);
    g_autoptr(GString) text = NULL;
    choice->hinted = INT64_MAX;
    enum lm_code code = lm_store_get(table->store, location, HINT_LIMIT, &text, NULL, err);
    if (code != LM_OK)
        return code == LM_NOT_FOUND ? LM_OK : code;
    const char *hint = g_strstrip(text->str);
    if (!lm_parse_int64(hint + (*hint == 'v'), &choice->hinted))
        choice->hinted = INT64_MAX;
    return LM_OK;
}

/* A vN file is a commit in itself, and readers count upward from the hint. Any other that is two
 * commits past the current one is no commit that lost. */
static bool may_be_current(const struct choice *choice, const char *location)
{
    enum lm_naming naming;
    int64_t number;
    classify(location, &naming, &number);
    return (naming == LM_NAMED_VERSION && (number >= choice->hinted || number > choice->number)) ||
           (choice->number >= 0 && number > choice->number + 1);
}

static enum verdict judge_by_name(const struct choice *choice, const char *location)
{
    const struct lm_sweep *sweep = choice->sweep;
    const char *name = lm_location_base(location);
    g_autofree char *parent = lm_location_parent(location);
    g_autofree char *directory = lm_location_canonical(parent);
    if (lm_sweep_is_excluded(sweep, location))
        return KEEP;
    if (!g_str_equal(directory, choice->directory)) {
        bool is_logged = lm_metadata_previous_file(sweep->table->metadata, name) != NULL;
        return sweep->kind == LM_SWEEP_EXPIRED || (is_logged && sweep->kind != LM_SWEEP_ALL)
                   ? KEEP
                   : INSPECT;
    }
    if (g_str_equal(name, lm_location_base(sweep->table->metadata_location)))
        return KEEP;
    enum lm_naming naming;
    int64_t number;
    classify(location, &naming, &number);
    bool same_series = naming == LM_NAMED_VERSION && choice->naming == LM_NAMED_VERSION;
    if (may_be_current(choice, location))
        return same_series && number <= choice->number ? KEEP : INSPECT;
    const struct lm_previous_file *logged = lm_metadata_previous_file(sweep->table->metadata, name);
    if (logged)
        return logged->timestamp_ms < choice->obsolete_before_ms ? DELETE : KEEP;
    if (sweep->kind == LM_SWEEP_EXPIRED &&
        (choice->obsolete_before_ms == INT64_MIN || number < 0 || number >= choice->lowest_kept))
        return KEEP;
    return same_series ? DELETE : INSPECT;
}

static enum lm_code inspect(void *context, size_t index, struct lm_error *err)
{
    struct choice *choice = context;
    struct lm_sweep *sweep = choice->sweep;
    const char *location =
        g_array_index(sweep->metadata_files, struct lm_candidate, index).location;
    sweep->progress->done++;
    if (choice->verdicts[index] != INSPECT)
        return LM_OK;
    choice->verdicts[index] = KEEP;
    LM_SCOPED struct lm_metadata *metadata = NULL;
    enum lm_code code = lm_sweep_read_metadata(sweep, location, &metadata, err);
    if (code == LM_CORRUPT && sweep->kind != LM_SWEEP_EXPIRED)
        choice->verdicts[index] = ORPHAN;
    if (code != LM_OK)
        return code == LM_NOT_FOUND || code == LM_CORRUPT ? LM_OK : code;
    if (lm_text_equal(metadata->uuid, sweep->table->metadata->uuid) &&
        !may_be_current(choice, location)) {
        choice->verdicts[index] = DELETE;
        return LM_OK;
    }
    LM_SCOPED struct lm_table *other = lm_table_new(metadata, sweep->table->store, location, NULL);
    LM_LOCKED(&choice->lock);
    if (!sweep->is_shared)
        lm_note(sweep->notes,
                "%s is of another table in the same location; what that uses is kept. If it was "
                "dropped, delete its metadata files and run gc",
                location);
    return lm_sweep_spare_table(sweep, other, true, err);
}

static enum lm_code judge_all(struct choice *choice, struct lm_error *err)
{
    GArray *files = choice->sweep->metadata_files;
    LM_TRY(read_hint(choice, err));
    choice->obsolete_before_ms = obsolete_before_ms(choice->sweep);
    choice->lowest_kept = lowest_kept(choice);
    for (guint i = 0; i < files->len; i++)
        choice->verdicts[i] =
            judge_by_name(choice, g_array_index(files, struct lm_candidate, i).location);
    lm_task_progress_begin(choice->sweep->progress, "metadata", files->len);
    return lm_parallel(files->len, READ_WIDTH, inspect, choice, err);
}

enum lm_code lm_sweep_choose_metadata_files(struct lm_sweep *sweep, struct lm_error *err)
{
    GArray *files = sweep->metadata_files;
    g_autofree char *parent = lm_location_parent(sweep->table->metadata_location);
    g_autofree char *directory = lm_location_canonical(parent);
    g_autofree enum verdict *verdicts = g_new0(enum verdict, files->len + 1);
    struct choice choice = {sweep, directory, .number = -1, .verdicts = verdicts,
                            .lock = PTHREAD_MUTEX_INITIALIZER};
    /* A catalog that does not name the current file leaves every one in doubt. */
    bool is_named = classify(sweep->table->metadata_location, &choice.naming, &choice.number);
    if (!is_named)
        choice.naming = LM_NAMED_OTHERWISE;
    LM_TRY(judge_all(&choice, err));
    for (guint i = files->len; i-- > 0;) {
        if (verdicts[i] == ORPHAN && is_named)
            LM_TRY(lm_spool_add(sweep->candidates, &g_array_index(files, struct lm_candidate, i),
                                err));
        if (verdicts[i] != DELETE || !is_named)
            g_array_remove_index_fast(files, i);
    }
    return LM_OK;
}
