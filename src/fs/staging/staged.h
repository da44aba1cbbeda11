/* A stage's files and directories, passed through to the state directory. A node has names
 * rather than a descriptor, so that a stage may hold more files than we may have open. */
#pragma once

#include "fs/node/fixed_node.h"
#include "lakemount/stage/stage.h"

struct lm_staged {
    struct lm_node node;
    struct lm_stage *stage; /* a reference */
    bool is_top;

    /* These change under a write lock of staged_names. A lookup also adds to other_names, under a
     * read lock and mode_lock. */
    ino_t inode;                 /* in the state directory */
    struct lm_staged_name *name; /* NULL at the top, and once it is removed */
    GSList *other_names;         /* the other hard links that the kernel has met */
    int removed_fd;              /* O_PATH, for a removed file that is still open; else -1 */

    pthread_mutex_t open_lock; /* guards the next two; may be held for long */
    unsigned open_files;
    bool fresh; /* created through this node, never linked, and open ever since */

    pthread_mutex_t mode_lock; /* guards the next two, and the file's mode */
    int mappable_files;
    bool lost_write; /* meaningful while there are mappable files */
};

extern const struct lm_node_ops lm_staged_ops;

/* These give a reference: to a dataset's staging/, and to a stage's top directory. */
struct lm_node *lm_staging_directory_new(struct lm_fs *fs, const struct lm_fixed_node *parent);
struct lm_node *lm_stage_directory_new(struct lm_fs *fs, struct lm_stage *stage);

/* Ties a file that was opened to its node, before the kernel hears of it. A failure closes it. */
int lm_staged_tie_file(struct lm_fs *fs, struct lm_staged *node, struct lm_handle *handle,
                       bool created);
/* Precedes giving the file a second name. */
void lm_staged_note_link(struct lm_staged *node);

enum lm_write_event {
    LM_WRITE_LOST,
    LM_FILE_EMPTIED,
    LM_MAPPABLE_OPENED,
    LM_MAPPABLE_CLOSED,
};

/* Records whether the file, open as fd, may be published. Gives 0 or an errno. */
int lm_staged_note(struct lm_staged *node, int fd, enum lm_write_event event);
/* Changes the permissions, and keeps that record. */
int lm_staged_chmod(struct lm_staged *node, const char *path, mode_t mode);

/* For lm_staged_ops. */
bool lm_staged_same(const struct lm_node *a, const struct lm_node *b);
void lm_staged_adopt(struct lm_node *node);
void lm_staged_destroy(struct lm_fs *fs, struct lm_node *node);

/* The rest need staged_names locked. */

/* A reference to the node of parent's child. */
struct lm_staged *lm_staged_child(struct lm_fs *fs, struct lm_staged *parent, const char *name,
                                  ino_t inode);
/* A reference to the node of the file at path, or NULL if it has none. */
struct lm_staged *lm_staged_find(struct lm_fs *fs, struct lm_stage *stage, const char *path);
/* These two need the write lock, and accept a NULL node. A new name counts from the next drop. A
 * node that loses its last name takes *kept_fd, through which it stays usable. */
void lm_staged_add_name(struct lm_fs *fs, struct lm_staged *node, struct lm_staged *parent,
                        const char *name);
void lm_staged_drop_name(struct lm_fs *fs, struct lm_staged *node, struct lm_staged *parent,
                         const char *name, int *kept_fd);

/* The path of node, or of its child, in the state directory; NULL once removed. g_free it. */
char *lm_staged_path(const struct lm_staged *node, const char *child);
/* The same for node itself, but a removed one is reached through /proc. */
char *lm_staged_own_path(const struct lm_staged *node);
int lm_staged_open_file(struct lm_staged *node, const char *path, int flags, mode_t mode,
                        struct lm_handle **handle);
int lm_staged_open_directory(const char *path, struct lm_handle **handle);
int lm_staged_set_attributes(struct lm_staged *node, const struct stat *wanted, int fields,
                             struct lm_handle *handle);
/* The permissions to store: whoever the daemon is, a staged file never runs as that user. */
mode_t lm_staged_mode(mode_t mode);
