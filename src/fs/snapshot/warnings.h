/* Tells the log where a program that reads the stored files would not get an engine's answer. */
#pragma once

#include "fs/snapshot/presentation.h"

/* Ends every such message. g_free it. */
char *lm_rows_remedy(const struct lm_dataset *dataset, struct lm_version_name version);

#define LM_DELETES_REMEDY                                                                          \
    "or rewrite the files with \"lakemount compact\" or an engine, or mount with -o "              \
    "deletes=raw to read them as stored"

/* The kernel refuses a file of mode 0000 to anyone but root without asking us, so this says why
 * when the snapshot is entered. */
void lm_warn_of_withheld_files(const struct lm_dataset *dataset, const struct lm_tree *tree);
/* Warns the first time that it is called for a version. */
void lm_warn_of_misreading(struct lm_fs *fs, struct lm_dataset *dataset,
                           const struct lm_tree *tree);

enum lm_columns_verdict {
    LM_SAME_COLUMNS,
    LM_OTHER_COLUMNS,
    LM_COLUMNS_UNKNOWN, /* the table's state is not in memory, and can't be loaded now */
};

/* For schema=strict: whether the file's columns may not be those of the version. The first call for
 * a version warns if any file's are not. */
enum lm_columns_verdict lm_judge_columns(struct lm_fs *fs, const struct lm_shown_version *version,
                                         const struct lm_tree *tree, const struct lm_file *file);
