/* What the files of view/ share. */
#pragma once

#include "lakemount/view/file.h"

/* The prefixes of keys in the mount's memo. */
#define LM_VIEW_TREE_KEY "view tree "
#define LM_VIEW_FILE_KEY "view file "
#define LM_VIEW_PART_KEY "view part "

struct lm_views {
    const struct lm_lake_options *options;
    uint64_t size_limit;
    struct lm_view_chunk_cache *chunks;
    struct lm_view_spills *spills;
    pthread_t monitor;

    pthread_mutex_t lock; /* guards the rest; the memo is never used under it */
    pthread_cond_t changed;
    GQueue jobs; /* of measurements whose threads run */
    bool stopping;
};

/* A file is a header, and then one part for each data file. */
struct lm_view_layout {
    GPtrArray *entries; /* borrows from the file's tree */
    GPtrArray *parts;   /* of lm_view_part, one for each entry */
    uint64_t *offsets;  /* where each part starts, and then the file's size */
    GBytes *header;
};

struct lm_view_file {
    struct lm_shared shared;
    struct lm_views *views;
    struct lm_view_tree *tree;   /* a reference to the version in which it was first met */
    const struct lm_file *place; /* in tree; NULL for the whole version */
    const struct lm_view_content *content;
    struct lm_view_layout *_Atomic layout; /* set once, when it has been measured */
    struct lm_size_job *job;               /* under the lock of views */
};

void lm_view_layout_free(struct lm_view_layout *layout); /* accepts NULL */
/* Puts the file's path in the mount before err's text, and returns its code. */
enum lm_code lm_view_file_wrap_error(const struct lm_view_file *file, struct lm_error *err);
