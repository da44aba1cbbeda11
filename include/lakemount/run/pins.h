/* What commands under "lakemount run" see: a ref keeps its first answer for a run. With no run
 * active, each call here is one atomic load. */
#pragma once

#include "lakemount/lake/lake.h"
#include "lakemount/lake/version_name.h"

struct lm_pins;

struct lm_pins *lm_pins_new(void);
void lm_pins_free(struct lm_pins *pins);

/* What a ref of dataset means to caller. version comes in as what the ref means in table (NULL, and
 * LM_NO_SNAPSHOT, if there is none), and is replaced by the pinned answer. "current" is main. An
 * error means that a replay can't be honoured. */
enum lm_code lm_pins_resolve(struct lm_pins *pins, const struct lm_caller *caller,
                             struct lm_dataset *dataset, const struct lm_table *table,
                             const char *ref, struct lm_version_name *version,
                             struct lm_error *err);
/* Whether caller's run has read or moved this ref, and where it takes it to be. */
bool lm_pins_seen(struct lm_pins *pins, const struct lm_caller *caller,
                  const struct lm_dataset *dataset, const char *ref, int64_t *snapshot_id);
/* Adds "DATASET@ID", owned by inputs, for each snapshot that caller's run has read. */
void lm_pins_inputs(struct lm_pins *pins, const struct lm_caller *caller, GPtrArray *inputs);
/* Appends, as int64_t, each snapshot of dataset that any run has read or will replay. */
void lm_pins_snapshots(struct lm_pins *pins, const struct lm_dataset *dataset, GArray *ids);
/* Moves the pin of caller's run after its own commit. */
void lm_pins_move(struct lm_pins *pins, const struct lm_caller *caller, struct lm_dataset *dataset,
                  const char *ref, int64_t snapshot_id);

/* The latest version of a ref whose files a run knows, and so may replace. */
struct lm_run_base {
    int64_t snapshot_id;
    bool committed; /* the run made it on what it had read, and has not read it since */
};

/* False unless caller is in a run that has a base for ref. Reading a ref gives it one. */
bool lm_pins_base(struct lm_pins *pins, const struct lm_caller *caller,
                  const struct lm_dataset *dataset, const char *ref, struct lm_run_base *base);
/* Follows lm_pins_move. */
void lm_pins_set_base(struct lm_pins *pins, const struct lm_caller *caller,
                      struct lm_dataset *dataset, const char *ref, struct lm_run_base base);

/* The first answer that a run got for one ref. */
struct lm_pin {
    struct lm_dataset *dataset;
    char *ref;
    char *table_uuid; /* may be NULL */
    struct lm_version_name version;
};

struct lm_run_report {
    GArray *pins;        /* of lm_pin, in the order of reading */
    GPtrArray *refusals; /* why reads were refused */
};

/* Makes a run of the descendants of caller's process, until lm_pins_end or that process's death.
 * replay, unless NULL, holds the only lm_pins that the run may read; a ref's first one counts. */
enum lm_code lm_pins_begin(struct lm_pins *pins, const struct lm_caller *caller,
                           const GArray *replay, struct lm_error *err);
/* LM_NOT_FOUND if caller's process began none. */
enum lm_code lm_pins_end(struct lm_pins *pins, const struct lm_caller *caller,
                         struct lm_run_report **report, struct lm_error *err);
void lm_run_report_free(struct lm_run_report *report);
unsigned lm_pins_run_count(struct lm_pins *pins);
