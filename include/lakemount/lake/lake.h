/* The datasets of one mount, and the freshness of what is known about each. */
#pragma once

#include "lakemount/catalog/catalog.h"
#include "lakemount/iceberg/manifest/scan.h"

struct lm_lake;
struct lm_dataset; /* lives as long as its lake */

struct lm_lake_options {
    struct lm_catalog *catalog;
    struct lm_loader loader;
    struct lm_budget *budget;
    const char *const *dataset_globs; /* ends with NULL; empty means all */
    int64_t refresh_ms;
    int64_t timeout_ms;
    bool raw_deletes;
    bool object_sizes;
};

/* Whoever made a request. process is a thread id, or 0 if the kernel could not tell us. */
struct lm_caller {
    uid_t uid;
    gid_t gid;
    pid_t process;
};

/* Borrows what options points to. */
struct lm_lake *lm_lake_new(const struct lm_lake_options *options);
void lm_lake_free(struct lm_lake *lake);
const struct lm_lake_options *lm_lake_options(const struct lm_lake *lake);

/* Every dataset, by name, in an array that borrows them. Loads no table. */
enum lm_code lm_lake_list(struct lm_lake *lake, GPtrArray **datasets, struct lm_error *err);
/* The same, as last seen: makes no request. */
GPtrArray *lm_lake_known(struct lm_lake *lake);
/* Loads no table. */
enum lm_code lm_lake_find(struct lm_lake *lake, const char *name, struct lm_dataset **dataset,
                          struct lm_error *err);
/* Shows at once a table that this mount has just put in the catalog. Makes no request. */
void lm_lake_note_table(struct lm_lake *lake, const char *name);
/* Whether datasets= lets the name be shown. */
bool lm_lake_selects(const struct lm_lake *lake, const char *name);
/* Shows a dataset whether or not the catalog has it, until lm_lake_undeclare. Makes no request.
 * NULL if datasets= leaves the name out. */
struct lm_dataset *lm_lake_declare(struct lm_lake *lake, const char *name);
void lm_lake_undeclare(struct lm_dataset *dataset);

/* If memory is short, forgets the states of tables that are not in use. */
void lm_lake_drop_idle_tables(struct lm_lake *lake);

const char *lm_dataset_name(const struct lm_dataset *dataset);
struct lm_lake *lm_dataset_lake(const struct lm_dataset *dataset);
const struct lm_lake_options *lm_dataset_options(const struct lm_dataset *dataset); /* its lake's */
/* A mount's writers of one dataset take turns, since all but one would lose the race. Waiting can
 * be cancelled. */
enum lm_code lm_dataset_lock_commits(struct lm_dataset *dataset, struct lm_error *err);
void lm_dataset_unlock_commits(struct lm_dataset *dataset);
bool lm_dataset_is_committing(struct lm_dataset *dataset);

enum lm_freshness {
    LM_RECENT, /* as of at most refresh= ago */
    LM_FRESH,  /* as of a load that began after this call did */
    LM_KNOWN,  /* whatever was seen last; loads only if nothing was */
    /* As LM_RECENT, but while the catalog is unreachable the last state will do: */
    LM_RECENT_OR_LATELY, /* if it was confirmed in the last few minutes */
    LM_RECENT_OR_KNOWN,  /* however old it is */
};

/* Gives a reference, or NULL for a declared dataset that the catalog does not have yet. A table
 * that was dropped gives LM_NOT_FOUND. */
enum lm_code lm_dataset_table(struct lm_dataset *dataset, enum lm_freshness freshness,
                              struct lm_table **table, struct lm_error *err);
/* 2000-01-01: plainly not a commit time, yet one that zip and tar can store. */
#define LM_UNKNOWN_MTIME_MS INT64_C(946684800000)

/* The time of the last commit seen; LM_UNKNOWN_MTIME_MS until the dataset has been loaded. */
int64_t lm_dataset_mtime_ms(struct lm_dataset *dataset);
/* Whether the dataset is loaded, but the catalog has not been asked for refresh= seconds. */
bool lm_dataset_mtime_is_old(struct lm_dataset *dataset);
/* Reloads such a dataset. It waits only briefly, since every path through the dataset may call it.
 */
void lm_dataset_update_mtime(struct lm_dataset *dataset);
/* How much longer the known state counts as recent; 0 if it does not. */
int64_t lm_dataset_recent_for_ms(struct lm_dataset *dataset);
/* Shows the state that a commit returned, from now on, unless a later one is known. */
void lm_dataset_adopt(struct lm_dataset *dataset, struct lm_table *table);
/* Makes no request. A reference to the last state seen, or NULL; failure gets the error of the last
 * load, with LM_OK if there was none. */
struct lm_table *lm_dataset_peek(struct lm_dataset *dataset, struct lm_error *failure);

/* Remembers whether snapshot could be read, if it is the table's current one. failure is NULL if
 * it could. */
void lm_lake_note_reading(struct lm_lake *lake, const struct lm_table *table,
                          const struct lm_snapshot *snapshot, const struct lm_error *failure);
/* Sets failure if the last attempt to read the table's current snapshot failed. */
void lm_lake_reading_failure(struct lm_lake *lake, const struct lm_table *table,
                             struct lm_error *failure);
