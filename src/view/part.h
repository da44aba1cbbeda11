/* What is remembered of one data file in one format, in memory and in the disk cache. */
#pragma once

#include "lakemount/view/tree.h"

/* Where the text of a row group starts. Conversion can begin again there. */
struct lm_checkpoint {
    uint64_t group;
    uint64_t offset; /* within the part */
};

/* Immutable once it is remembered. */
struct lm_view_part {
    struct lm_shared shared;
    struct lm_row_fingerprint key;
    uint64_t length;     /* 0 if is_stored */
    bool is_stored;      /* the data file is its own Parquet view */
    GArray *checkpoints; /* of lm_checkpoint, in order: one for each group that has live rows */
};

/* Equal only for data files that give the same bytes. */
struct lm_row_fingerprint lm_view_part_key(const struct lm_view_tree *tree,
                                           const struct lm_entry *entry);
/* A reference to a part of no length. */
struct lm_view_part *lm_view_part_new(struct lm_row_fingerprint key);

/* A reference, or NULL if the part has to be measured. */
struct lm_view_part *lm_view_part_recall(const struct lm_loader *loader,
                                         struct lm_row_fingerprint key);
void lm_view_part_remember(const struct lm_loader *loader, struct lm_view_part *part);
/* For a conversion of entry that contradicts part: drops it from the disk cache, and fails. */
enum lm_code lm_view_part_contradicted(const struct lm_loader *loader,
                                       const struct lm_view_part *part,
                                       const struct lm_entry *entry, struct lm_error *err);

/* The index of the last checkpoint at or before offset, which is within a part of text. */
size_t lm_view_part_checkpoint(const struct lm_view_part *part, uint64_t offset);

/* A part as it is kept on disk. Decoding gives a reference, or NULL for anything else. */
GString *lm_view_part_encode(const struct lm_view_part *part);
struct lm_view_part *lm_view_part_decode(struct lm_row_fingerprint key, const GString *record);
