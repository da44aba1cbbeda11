/* Everything that a mount needs for writing: its state directory, and the stages in it. */
#pragma once

#include "lakemount/run/pins.h"

struct lm_publisher;

struct lm_publisher_options {
    struct lm_lake *lake;
    struct lm_pins *pins;
    const char *state_directory; /* exists, is private, and is locked by us; NULL under ro */
};

/* Who asks for a change to which dataset. */
struct lm_request {
    struct lm_publisher *publisher;
    struct lm_dataset *dataset;
    const struct lm_caller *caller;
    GString *outcome; /* gets the words that report a success: see base/outcome.h */
};

/* Recovers the stages and new datasets of an earlier mount, and makes no request. */
enum lm_code lm_publisher_new(const struct lm_publisher_options *options,
                              struct lm_publisher **publisher, struct lm_error *err);
void lm_publisher_free(struct lm_publisher *publisher);

/* Why a new dataset could not have that name here. Changes nothing. */
enum lm_code lm_publisher_check_dataset(const struct lm_publisher *publisher, const char *name,
                                        struct lm_error *err);
/* mkdir of a dataset: kept across restarts until its first publish registers it. */
enum lm_code lm_publisher_add_dataset(struct lm_publisher *publisher, const char *name,
                                      struct lm_dataset **dataset, struct lm_error *err);
/* rmdir: LM_EXISTS unless it was never published and has no stage. */
enum lm_code lm_publisher_remove_dataset(struct lm_publisher *publisher, struct lm_dataset *dataset,
                                         struct lm_error *err);
