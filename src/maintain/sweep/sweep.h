/* Deletes the objects of a dataset that nothing uses, for expire, gc and drop. The steps are:
 *
 *     lm_sweep_begin    load the table, and refuse if nothing of it may be deleted
 *     lm_sweep_survey   read the manifests, list the table's locations, look for other tables
 *     (the caller's commit, if it has one)
 *     lm_sweep_finish   reload, read what is new, and delete
 *
 * Only an object that was listed before the last load, and that this load does not reach, is
 * deleted. docs/internals/deletion.md says why that is safe. */
#pragma once

#include "maintain/sweep/reachable.h"

#define LM_DAY_MS (INT64_C(24) * 60 * 60 * 1000)

enum lm_sweep_kind {
    LM_SWEEP_EXPIRED, /* what only the expiring snapshots use */
    LM_SWEEP_ORPHANS, /* what no snapshot uses, if it is old enough */
    LM_SWEEP_ALL,     /* both, whatever their age */
};

struct lm_own_location {
    char *directory;
    char *canonical;
    bool exclusive; /* false for a write.data.path elsewhere, which anyone may be using too */
};

/* A listed object that may be deleted. */
struct lm_candidate {
    const char *location;
    const struct lm_own_location *root;
    uint64_t size;
    int64_t mtime_ms;
};

/* What this mount's writers have stored, and not yet committed. */
struct lm_in_flight {
    GHashTable *uploads; /* the names of their directories */
    bool metadata;       /* any recent manifest or metadata file may be theirs */
    bool data;           /* any recent object may be */
};

/* Set the first group, and zero the rest. */
struct lm_sweep {
    const struct lm_request *request;
    enum lm_sweep_kind kind;
    bool dry_run;
    int64_t age_ms; /* for LM_SWEEP_ORPHANS */

    /* The ids of snapshots to treat as gone. The caller fills it before the survey. Unless this is
     * a dry run, lm_sweep_finish goes by the table alone. */
    GHashTable *expiring;
    struct lm_table *table;
    GPtrArray *notes;
    struct lm_task_progress *progress;

    GPtrArray *roots;         /* of lm_own_location */
    GHashTable *other_tables; /* the directories of those below the roots */
    bool is_shared;           /* another table has files among ours */
    bool spares_orphans;      /* and that one forbids deleting them */

    struct lm_reachable used;     /* by the retained snapshots */
    struct lm_reachable released; /* by the expiring ones */
    struct lm_reachable others;   /* by other tables */
    struct lm_in_flight in_flight;
    int64_t began_ms; /* by the store's clock */

    struct lm_spool *candidates;
    GArray *metadata_files; /* of lm_candidate, which owns its location */

    int64_t objects; /* deleted */
    int64_t bytes;
    int64_t uploads;    /* aborted */
    int64_t too_recent; /* unused, but kept */
    GPtrArray *examples;
};

enum lm_code lm_sweep_begin(struct lm_sweep *sweep, struct lm_error *err);
enum lm_code lm_sweep_survey(struct lm_sweep *sweep, struct lm_error *err);
enum lm_code lm_sweep_finish(struct lm_sweep *sweep, struct lm_error *err);
/* Adds the counts and the notes to the request's outcome. */
void lm_sweep_report(const struct lm_sweep *sweep);
void lm_sweep_clear(struct lm_sweep *sweep);

/* Fails unless table is the one that the sweep began on, and its files may be deleted. */
enum lm_code lm_sweep_check(const struct lm_sweep *sweep, const struct lm_table *table,
                            struct lm_error *err);

/* Adds this mount's present writers to sweep->in_flight. Makes no request. */
void lm_sweep_find_writers(struct lm_sweep *sweep);

/* places.c: where the dataset's objects are, and which of those places are another table's. */

void lm_sweep_find_roots(struct lm_sweep *sweep);
/* The root that holds a canonical location, or NULL. */
const struct lm_own_location *lm_sweep_root_of(const struct lm_sweep *sweep, const char *canonical);
void lm_sweep_exclude_table(struct lm_sweep *sweep, const char *directory);
/* Excludes the Delta or Hudi table whose log holds listed, or fails if that is the root itself. */
enum lm_code lm_sweep_check_format(struct lm_sweep *sweep, const struct lm_own_location *root,
                                   const struct lm_listed *listed, struct lm_error *err);
bool lm_sweep_is_excluded(const struct lm_sweep *sweep, const char *location);
/* Whether an object there is the dataset's even if no snapshot names it. */
bool lm_sweep_owns_orphan(const struct lm_sweep *sweep, const struct lm_candidate *candidate);

/* neighbours.c: other tables whose files are among ours. */

enum lm_code lm_sweep_find_neighbours(struct lm_sweep *sweep, struct lm_error *err);
/* Keeps all that table uses. */
enum lm_code lm_sweep_spare_table(struct lm_sweep *sweep, const struct lm_table *table,
                                  bool skips_damage, struct lm_error *err);

/* metadata_files.c */

/* Fails if the catalog shows fewer snapshots than the table's metadata file holds. */
enum lm_code lm_sweep_check_history(const struct lm_sweep *sweep, struct lm_error *err);
/* Removes from sweep->metadata_files those that must stay, and spares the tables of others. */
enum lm_code lm_sweep_choose_metadata_files(struct lm_sweep *sweep, struct lm_error *err);
enum lm_code lm_sweep_read_metadata(const struct lm_sweep *sweep, const char *location,
                                    struct lm_metadata **metadata, struct lm_error *err);

/* deletion.c */

enum lm_code lm_sweep_delete(struct lm_sweep *sweep, struct lm_error *err);
