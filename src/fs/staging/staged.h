/* A stage's files and directories, passed through to the state directory. A node has a name and a
 * parent rather than a descriptor, so that a stage may hold more files than we may have open. */
#pragma once

#include "fs/node/fixed_node.h"
#include "lakemount/stage/stage.h"

struct lm_staged {
    struct lm_node node;
    struct lm_stage *stage; /* a reference */
    /* These change under a write lock of staged_names. */
    struct lm_staged *parent;  /* held; NULL at the stage's top */
    char *name;                /* NULL at the top, and once it is removed */
    int removed_fd;            /* O_PATH, for a removed file that is still open; else -1 */
    pthread_mutex_t open_lock; /* guards the rest; may be held for long */
    unsigned open_files;
    bool fresh; /* created through this node, never linked, and open ever since */
};

extern const struct lm_node_ops lm_staged_ops;

/* These give a reference: to a dataset's staging/, and to a stage's top directory. */
struct lm_node *lm_staging_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_stage_directory_new(struct lm_fs *fs, struct lm_stage *stage);

/* Every file that was opened is tied to its node before the kernel hears of it. */
void lm_staged_tie_file(struct lm_fs *fs, struct lm_staged *node, struct lm_handle *handle,
                        bool created);
/* Precedes giving the file a second name. */
void lm_staged_note_link(struct lm_staged *node);

/* The rest need staged_names locked. */

/* The path of node, or of its child, from the stage's descriptor; NULL once removed. g_free it. */
char *lm_staged_path(const struct lm_staged *node, const char *child);
int lm_staged_open_file(struct lm_staged *node, const char *path, int flags, mode_t mode,
                        struct lm_handle **handle);
int lm_staged_open_directory(struct lm_staged *node, const char *path, struct lm_handle **handle);
int lm_staged_set_attributes(struct lm_staged *node, const struct stat *wanted, int fields,
                             struct lm_handle *handle);
/* The permissions to store: whoever the daemon is, a staged file never runs as that user. */
mode_t lm_staged_mode(mode_t mode);
