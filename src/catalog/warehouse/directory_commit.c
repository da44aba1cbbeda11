/* A commit without a catalog: whoever creates vN+1.metadata.json first has won. */
#include <inttypes.h>
#include <string.h>

#include "catalog/warehouse/directory_table.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

enum {
    /* No table's upkeep erases every trace of a commit this soon after it was made. */
    TRACES_LAST_MS = 60 * 1000
};

struct attempt {
    const struct lm_catalog *catalog;
    struct lm_table *base;
    const struct lm_commit *commit;
    char *home;
    char *directory; /* home's metadata/ */
    int64_t number;  /* of the version to create */
    struct lm_metadata *next;
    char *location; /* of the version, once it is written */
    int64_t written_ms;
};

static void attempt_clear(struct attempt *attempt)
{
    g_free(attempt->home);
    g_free(attempt->directory);
    lm_unref(attempt->next);
    g_free(attempt->location);
}

static enum lm_code fail_moved(const struct attempt *attempt, struct lm_error *err)
{
    return lm_fail(err, LM_CONFLICT, "another writer committed to %s first", attempt->home);
}

static enum lm_code check_base_is_current(const struct attempt *attempt, struct lm_error *err)
{
    struct lm_table *known = attempt->base->draft ? NULL : attempt->base;
    LM_SCOPED struct lm_table *current = NULL;
    enum lm_code code =
        lm_directory_table_load(attempt->catalog, attempt->home, NULL, known, &current, err);
    if (code == LM_NOT_FOUND && !known)
        return LM_OK;
    LM_TRY(code);
    bool same = known && (current == known ||
                          (lm_text_equal(current->metadata_location, known->metadata_location) &&
                           g_string_equal(current->metadata->text, known->metadata->text)));
    return same ? LM_OK : fail_moved(attempt, err);
}

static bool note_catalog_file(void *context, const struct lm_listed *listed)
{
    enum lm_naming naming;
    int64_t number;
    if (!lm_metadata_listing_classify(listed->name, &naming, &number) || naming != LM_NAMED_CATALOG)
        return true;
    *(char **)context = g_strdup(listed->name);
    return false;
}

static enum lm_code check_no_catalog_writes(const struct attempt *attempt, struct lm_error *err)
{
    g_autofree char *name = NULL;
    LM_TRY(lm_store_list(attempt->base->store, attempt->directory, "0", note_catalog_file, &name,
                         err));
    if (!name || attempt->base->draft)
        return LM_OK;
    return lm_fail(err, LM_READ_ONLY,
                   "a catalog has written %s/%s, and would not see a commit made here; mount that "
                   "catalog to publish",
                   attempt->directory, name);
}

static char *home_of(const struct lm_table *table)
{
    return table->draft ? g_strdup(table->root) : lm_metadata_file_home(table->metadata_location);
}

enum lm_code lm_directory_table_prepare(const struct lm_table *base, struct lm_error *err)
{
    g_autofree char *home = home_of(base);
    g_autofree char *directory = lm_location_join(home, "metadata");
    enum lm_code code = lm_store_prove_create(base->store, directory, err);
    /* Only the scratch object can be in doubt. */
    return code == LM_UNKNOWN ? lm_fail(err, LM_IO, "%s", err->text) : code;
}

static enum lm_code check_safeguards(void *context, size_t index, struct lm_error *err)
{
    const struct attempt *attempt = context;
    if (index == 0)
        return check_no_catalog_writes(attempt, err);
    if (index == 1)
        return check_base_is_current(attempt, err);
    return lm_directory_table_prepare(attempt->base, err);
}

static bool has_added_snapshot(const struct lm_metadata *metadata, const struct lm_commit *commit)
{
    const cJSON *update;
    cJSON_ArrayForEach(update, commit->updates)
    {
        int64_t id = lm_json_int(lm_json_get(update, "snapshot"), "snapshot-id", LM_NO_SNAPSHOT);
        if (id != LM_NO_SNAPSHOT && lm_metadata_snapshot(metadata, id))
            return true;
    }
    return false;
}

/* The time tells our file from an earlier one of the same name. */
static bool logs_our_file(const struct lm_metadata *metadata, const struct attempt *attempt)
{
    g_autoptr(cJSON) json = NULL;
    struct lm_error ignored;
    if (lm_json_parse(metadata->text->str, metadata->text->len, &json, &ignored) != LM_OK)
        return false;
    const cJSON *log = lm_json_get(json, "metadata-log");
    const cJSON *entry;
    cJSON_ArrayForEach(entry, log)
    {
        const char *file = lm_json_string(entry, "metadata-file");
        if (file && strcmp(lm_location_base(file), lm_location_base(attempt->location)) == 0 &&
            lm_json_int(entry, "timestamp-ms", -1) == attempt->next->last_updated_ms)
            return true;
    }
    return false;
}

static void write_hint(struct lm_store *store, const char *directory, int64_t number)
{
    g_autofree char *location = lm_location_join(directory, LM_VERSION_HINT);
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    struct lm_error err;
    if (lm_store_put(store, location, text, strlen(text), &err) != LM_OK)
        lm_log(LM_WARNING, "committed, but readers that trust the hint will lag: %s", err.text);
    /* Hadoop's local file system would reject the new hint by the old one's checksum. */
    g_autofree char *checksum = lm_location_join(directory, "." LM_VERSION_HINT ".crc");
    if (lm_location_is_local(checksum))
        lm_store_delete(store, checksum, &err);
}

void lm_directory_table_finish(const struct lm_table *table)
{
    enum lm_naming naming;
    int64_t number;
    g_autofree char *directory = lm_location_parent(table->metadata_location);
    if (lm_metadata_listing_classify(lm_location_base(table->metadata_location), &naming,
                                     &number) &&
        naming == LM_NAMED_VERSION)
        write_hint(table->store, directory, number);
}

static enum lm_code fail_unconfirmed(const struct attempt *attempt, struct lm_error *err)
{
    return lm_fail(err, LM_UNKNOWN, "wrote %s, but could not confirm that it counts: %s",
                   attempt->location, err->text);
}

static enum lm_code confirm_in_later_version(const struct attempt *attempt, const char *name,
                                             struct lm_table **table, struct lm_error *err)
{
    g_autofree char *location = lm_location_join(attempt->directory, name);
    LM_SCOPED struct lm_table *later = NULL;
    if (lm_metadata_file_read(attempt->catalog, location, attempt->home, &later, err) != LM_OK)
        return fail_unconfirmed(attempt, err);
    if (has_added_snapshot(later->metadata, attempt->commit) ||
        logs_our_file(later->metadata, attempt)) {
        *table = g_steal_pointer(&later);
        return LM_OK;
    }
    if (lm_monotonic_ms() - attempt->written_ms < TRACES_LAST_MS)
        return fail_moved(attempt, err);
    lm_fail(err, LM_UNKNOWN, "%s has no trace of it", name);
    return fail_unconfirmed(attempt, err);
}

/* Java may delete old versions, so a free name proves nothing: the highest must hold the commit. */
static enum lm_code confirm(const struct attempt *attempt, struct lm_table **table,
                            struct lm_error *err)
{
    struct lm_store *store = attempt->base->store;
    g_autoptr(lm_metadata_listing) survey = NULL;
    const struct lm_listed_metadata *highest;
    g_autofree char *caveat = NULL;
    if (lm_metadata_listing_take_from(store, attempt->home, attempt->number, &survey, err) !=
            LM_OK ||
        lm_metadata_listing_choose(survey, &highest, &caveat, err) != LM_OK)
        return fail_unconfirmed(attempt, err);
    if (highest->number > attempt->number)
        return confirm_in_later_version(attempt, highest->name, table, err);
    if (strcmp(highest->name, lm_location_base(attempt->location)) != 0) {
        lm_fail(err, LM_UNKNOWN, "the store does not list it");
        return fail_unconfirmed(attempt, err);
    }
    write_hint(store, attempt->directory, attempt->number);
    *table = lm_table_new(attempt->next, store, attempt->location, NULL);
    (*table)->version = g_strdup(highest->info.version);
    return LM_OK;
}

enum lm_code lm_directory_table_commit(const struct lm_catalog *catalog, struct lm_table *base,
                                       const struct lm_commit *commit, struct lm_table **table,
                                       struct lm_error *err)
{
    __attribute__((cleanup(attempt_clear))) struct attempt attempt = {
        .catalog = catalog,
        .base = base,
        .commit = commit,
        .home = home_of(base),
    };
    attempt.directory = lm_location_join(attempt.home, "metadata");
    enum lm_naming naming;
    if (!base->draft)
        lm_metadata_listing_classify(lm_location_base(base->metadata_location), &naming,
                                     &attempt.number);
    attempt.number++;

    LM_TRY(lm_commit_apply(commit, base, &attempt.next, err));
    LM_TRY(lm_parallel(3, lm_location_is_local(attempt.home) ? 1 : 3, check_safeguards, &attempt,
                       err));
    g_autofree char *stem = g_strdup_printf("v%" PRId64, attempt.number);
    attempt.written_ms = lm_monotonic_ms();
    enum lm_code code = lm_metadata_file_write(base->store, attempt.next, attempt.directory, stem,
                                               true, &attempt.location, err);
    if (code == LM_EXISTS)
        return fail_moved(&attempt, err);
    LM_TRY(code);
    return confirm(&attempt, table, err);
}
