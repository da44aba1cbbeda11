/* Stages: directories in the state directory, and the rule that they hold still for a publish. */
#pragma once

#include <sys/stat.h>

#include "lakemount/stage/publisher.h"

struct lm_stage; /* an lm_shared */

/* Whether name can be shown as one directory entry. what is "stage", "branch" or "tag". */
enum lm_code lm_name_check(const char *what, const char *name, struct lm_error *err);

/* A bit in the mode of a staged file that may lack some of what was written to it, and so can't be
 * published. A mode needs no free space, follows renames and links, and outlasts the mount. */
#define LM_STAGE_LOST_WRITE S_ISVTX

/* Reads the dataset's base fresh. LM_EXISTS, LM_READ_ONLY, or LM_INVALID for a bad name. */
enum lm_code lm_stage_create(struct lm_publisher *publisher, struct lm_dataset *dataset,
                             const char *name, const struct lm_caller *owner,
                             struct lm_stage **stage, struct lm_error *err);
/* A reference, or NULL. */
struct lm_stage *lm_stage_find(struct lm_publisher *publisher, const struct lm_dataset *dataset,
                               const char *name);
/* A dataset's stages by name, in an array that unrefs them. */
GPtrArray *lm_stage_list(struct lm_publisher *publisher, const struct lm_dataset *dataset);
/* rmdir: LM_EXISTS unless it is empty. */
enum lm_code lm_stage_remove(struct lm_stage *stage, const struct lm_caller *caller,
                             struct lm_error *err);
/* For tools that fill a temporary directory and then rename it. LM_EXISTS if name is taken. */
enum lm_code lm_stage_rename(struct lm_stage *stage, const char *name, struct lm_error *err);

char *lm_stage_name(struct lm_stage *stage); /* g_free it */
struct lm_caller lm_stage_owner(const struct lm_stage *stage);
/* Whether it has been published, aborted or removed. */
bool lm_stage_is_gone(struct lm_stage *stage);
/* The directory that holds the staged files. An idle stage keeps no descriptor. */
const char *lm_stage_files(const struct lm_stage *stage);

/* Brackets one change, or the life of a handle that is open for writing. Gives 0, EBUSY while the
 * stage is being published or its outcome is unknown, or ENOENT once it is gone. */
int lm_stage_begin_write(struct lm_stage *stage);
void lm_stage_end_write(struct lm_stage *stage);
/* Within that bracket, after the last change to a file's bytes. whole says that it was written from
 * empty, and so is probably finished, unlike a log that is added to again and again. */
void lm_stage_note_change(struct lm_stage *stage, int fd, bool whole);

struct lm_stage_status {
    const char *state; /* "open", "publishing" or "unknown" */
    int64_t created_ms;
    uint64_t bytes_sent; /* of the publish under way */
    uint64_t bytes_total;
};

struct lm_stage_status lm_stage_status(struct lm_stage *stage);
