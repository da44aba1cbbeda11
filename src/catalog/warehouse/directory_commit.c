/* A commit without a catalog: whoever creates vN+1.metadata.json first has won. */
#include <inttypes.h>
#include <string.h>

#include "catalog/warehouse/directory_table.h"
#include "lakemount/base/location.h"
#include "lakemount/base/log.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"

struct attempt {
    const struct lm_catalog *catalog;
    struct lm_table *base;
    const struct lm_commit *commit;
    char *home;
    char *directory; /* home's metadata/ */
    int64_t number;  /* of the version to create */
    struct lm_metadata *next;
    char *location; /* of the version, once it is written */
};

static void attempt_clear(struct attempt *attempt)
{
    g_free(attempt->home);
    g_free(attempt->directory);
    lm_unref(attempt->next);
    g_free(attempt->location);
}

static char *home_of(const struct lm_table *table)
{
    return table->draft ? g_strdup(table->root) : lm_metadata_file_home(table->metadata_location);
}

static enum lm_code check_is_current(const struct lm_catalog *catalog, struct lm_table *base,
                                     struct lm_error *err)
{
    g_autofree char *home = home_of(base);
    struct lm_table *known = base->draft ? NULL : base;
    LM_SCOPED struct lm_table *current = NULL;
    enum lm_code code = lm_directory_table_load(catalog, home, NULL, known, &current, err);
    if (code == LM_NOT_FOUND && !known)
        return LM_OK;
    LM_TRY(code);
    bool same = known && (current == known ||
                          (lm_text_equal(current->metadata_location, known->metadata_location) &&
                           g_string_equal(current->metadata->text, known->metadata->text)));
    return same ? LM_OK : lm_catalog_lost_race(home, err);
}

static bool note_catalog_file(void *context, const struct lm_listed *listed)
{
    enum lm_naming naming;
    int64_t number;
    if (!lm_metadata_file_classify(listed->name, &naming, &number) || naming != LM_NAMED_CATALOG)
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
        return check_is_current(attempt->catalog, attempt->base, err);
    return lm_directory_table_prepare(attempt->base, err);
}

static int64_t added_snapshot_id(const struct lm_commit *commit)
{
    for (const cJSON *update = commit->updates->child; update; update = update->next) {
        const cJSON *snapshot = lm_json_get(update, "snapshot");
        if (snapshot)
            return lm_json_int(snapshot, "snapshot-id", LM_NO_SNAPSHOT);
    }
    return LM_NO_SNAPSHOT;
}

static bool write_hint(struct lm_store *store, const char *directory, int64_t number)
{
    g_autofree char *location = lm_location_join(directory, LM_VERSION_HINT);
    g_autofree char *text = g_strdup_printf("%" PRId64, number);
    struct lm_error err;
    bool written = lm_store_put(store, location, text, strlen(text), &err) == LM_OK;
    if (!written)
        lm_log(LM_WARNING, "committed, but readers that trust the hint will lag: %s", err.text);
    /* Hadoop's local file system would reject the new hint by the old one's checksum. */
    g_autofree char *checksum = lm_location_join(directory, "." LM_VERSION_HINT ".crc");
    if (lm_location_is_local(checksum))
        lm_store_delete(store, checksum, &err);
    return written;
}

void lm_directory_table_finish(const struct lm_table *table)
{
    enum lm_naming naming;
    int64_t number;
    g_autofree char *directory = lm_location_parent(table->metadata_location);
    if (lm_metadata_file_classify(lm_location_base(table->metadata_location), &naming, &number) &&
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
    /* The time in the log tells our file from an earlier one of the same name. */
    const struct lm_previous_file *logged =
        lm_metadata_previous_file(later->metadata, lm_location_base(attempt->location));
    bool is_ours = logged && logged->timestamp_ms == attempt->next->last_updated_ms;
    int64_t added = added_snapshot_id(attempt->commit);
    if (added == LM_NO_SNAPSHOT ? is_ours : lm_metadata_snapshot(later->metadata, added) != NULL) {
        *table = g_steal_pointer(&later);
        return LM_OK;
    }
    if (logged && !is_ours)
        return lm_catalog_lost_race(attempt->home, err);
    /* A short log and an expiry may have erased every trace of a commit that did count. */
    lm_fail(err, LM_UNKNOWN, "%s has no trace of it", name);
    return fail_unconfirmed(attempt, err);
}

/* Old versions may be deleted, so a free name proves nothing: the highest must hold the commit. */
static enum lm_code confirm(const struct attempt *attempt, struct lm_table **table,
                            struct lm_error *err)
{
    struct lm_store *store = attempt->base->store;
    g_autoptr(lm_metadata_listing) listing = NULL;
    const struct lm_listed_metadata *highest;
    g_autofree char *caveat = NULL;
    if (lm_metadata_listing_take_from(store, attempt->home, attempt->number, &listing, err) !=
            LM_OK ||
        lm_metadata_listing_choose(listing, &highest, &caveat, err) != LM_OK)
        return fail_unconfirmed(attempt, err);
    if (highest->number > attempt->number)
        return confirm_in_later_version(attempt, highest->name, table, err);
    if (strcmp(highest->name, lm_location_base(attempt->location)) != 0) {
        lm_fail(err, LM_UNKNOWN, "the store does not list it");
        return fail_unconfirmed(attempt, err);
    }
    *table = lm_table_new(attempt->next, store, attempt->location, NULL);
    (*table)->version = g_strdup(highest->info.version);
    /* Readers count upward from the hint, so no gap may open above it. */
    if (write_hint(store, attempt->directory, attempt->number))
        lm_metadata_file_delete_old(attempt->base, *table);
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
        .number = lm_metadata_file_next_number(base, 1),
    };
    attempt.directory = lm_location_join(attempt.home, "metadata");

    LM_TRY(lm_commit_apply(commit, base, &attempt.next, err));
    LM_TRY(lm_parallel(3, lm_location_is_local(attempt.home) ? 1 : 3, check_safeguards, &attempt,
                       err));
    g_autofree char *stem = g_strdup_printf("v%" PRId64, attempt.number);
    enum lm_code code = lm_metadata_file_write(base->store, attempt.next, attempt.directory, stem,
                                               true, &attempt.location, err);
    if (code == LM_EXISTS)
        return lm_catalog_lost_race(attempt.home, err);
    LM_TRY(code);
    return confirm(&attempt, table, err);
}

/* In this order, a drop that is cut short leaves the table as it was, and never an older state. */
static enum lm_code delete_versions(const struct lm_table *base,
                                    const struct lm_metadata_listing *listing, struct lm_error *err)
{
    g_autofree char *hint = lm_location_join(listing->directory, LM_VERSION_HINT);
    LM_TRY(lm_store_delete(base->store, hint, err));
    g_autoptr(GList) files = lm_metadata_listing_sorted(listing);
    for (const GList *link = files; link; link = link->next) {
        const struct lm_listed_metadata *file = link->data;
        g_autofree char *location = lm_location_join(listing->directory, file->name);
        LM_TRY(lm_store_delete(base->store, location, err));
    }
    return LM_OK;
}

enum lm_code lm_directory_table_drop(struct lm_catalog *catalog, const char *name,
                                     struct lm_table *base, struct lm_error *err)
{
    if (!base)
        return lm_fail(err, LM_READ_ONLY, "%s can't be read; remove its directory by hand", name);
    if (base->read_only)
        return lm_fail(err, LM_READ_ONLY, "%s", base->read_only);
    g_autofree char *home = home_of(base);
    g_autoptr(lm_metadata_listing) before = NULL, after = NULL;
    LM_TRY(lm_metadata_listing_take_all(base->store, home, &before, err));
    LM_TRY(check_is_current(catalog, base, err));
    LM_TRY(delete_versions(base, before, err));
    if (lm_directory_table_list(catalog, home, &after, err) != LM_OK)
        return err->code = LM_UNKNOWN;
    return lm_metadata_listing_found_table(after) ? lm_catalog_lost_race(home, err) : LM_OK;
}
