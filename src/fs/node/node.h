/* Nodes, which are the kernel's inodes, and the handles open on them. Each kind of node embeds an
 * lm_node first and fills an lm_node_ops. Operations return 0 or an errno, and never reply. */
#pragma once

#include <fuse_lowlevel.h>

#include "lakemount/fs/node/options.h"

/* How long the kernel may keep what never changes. */
#define LM_FOREVER 1e9

struct lm_fs;
struct lm_parked_request;

struct lm_fs_request {
    struct lm_fs *fs;
    fuse_req_t fuse;
    struct lm_caller caller;
};

/* Its address is its FUSE node id. */
struct lm_node {
    const struct lm_node_ops *ops;
    uint64_t hash;        /* of what it stands for; its inode number too */
    uint64_t references;  /* the kernel's lookups, and ours; under the table's lock */
    struct lm_node *next; /* in its bucket */
};

/* The answer to a lookup. With no node, it is an absence that the kernel may remember. */
struct lm_child {
    struct lm_node *node; /* a reference */
    double seconds;       /* for which the name will mean this node */
};

/* An open file or directory. */
struct lm_handle {
    const struct lm_handle_ops *ops;
    GList link; /* among the open handles */
};

/* A listed name. Without a node, the kernel looks it up when it is used. */
struct lm_listed_child {
    const char *name;
    struct lm_child child;
    mode_t type;
    uint64_t inode;
};

struct lm_handle_ops {
    /* Gives the bytes in buffer, which has room for size. */
    int (*read)(struct lm_fs_request *request, struct lm_handle *handle, char *buffer, size_t *size,
                off_t offset);
    /* In place of read, for bytes that may arrive later: this one replies. */
    void (*read_later)(struct lm_fs_request *request, struct lm_handle *handle, size_t size,
                       off_t offset);
    int (*write)(struct lm_fs_request *request, struct lm_handle *handle, const char *bytes,
                 size_t *size, off_t offset);
    int (*sync)(struct lm_handle *handle);
    int (*allocate)(struct lm_handle *handle, int mode, off_t offset, off_t length);
    /* A directory is about to be read from its start. */
    int (*rewind)(struct lm_fs_request *request, struct lm_node *node, struct lm_handle *handle);
    /* A directory's child at index; false past the last. */
    bool (*child_at)(struct lm_fs_request *request, struct lm_handle *handle, size_t index,
                     struct lm_listed_child *listed);
    void (*release)(struct lm_fs *fs, struct lm_handle *handle);
};

/* Two states of a dataset, between which it lost snapshots. */
struct lm_expired {
    const struct lm_dataset *dataset;
    const struct lm_table *before; /* NULL if it was not in memory */
    const struct lm_table *after;  /* NULL if the dataset has gone */
};

static inline bool lm_expired_has(const struct lm_expired *expired,
                                  const struct lm_dataset *dataset, int64_t snapshot_id)
{
    return dataset == expired->dataset &&
           !(expired->after && lm_metadata_snapshot(expired->after->metadata, snapshot_id));
}

/* What a kind leaves NULL is refused, as on a read-only filesystem. */
struct lm_node_ops {
    size_t size;
    double attribute_seconds;
    /* Whether two nodes of this kind with one hash are one inode. If NULL, none are. */
    bool (*same)(const struct lm_node *a, const struct lm_node *b);
    /* Under the table's lock: a new copy takes references to what its model only borrowed. */
    void (*adopt)(struct lm_node *node);
    /* Under the table's lock: model was looked up again, and node answers for it. */
    void (*refresh)(struct lm_node *node, struct lm_node *model);
    void (*destroy)(struct lm_fs *fs, struct lm_node *node);

    /* For a node whose attributes take long to find. While it is pending the kernel keeps none of
     * them, and stat and open are parked: wait calls lm_parked_resume once, on any thread. A file
     * never becomes pending again. */
    bool (*is_pending)(const struct lm_node *node);
    void (*wait)(struct lm_parked_request *parked);

    /* Has the kernel drop the names and pages that node holds of expired snapshots. */
    void (*forget_expired)(struct lm_fs *fs, struct lm_node *node,
                           const struct lm_expired *expired);

    /* status comes with the defaults: the inode number, owner, one link and the mount's time. */
    int (*getattr)(struct lm_fs_request *request, struct lm_node *node, struct stat *status);
    int (*lookup)(struct lm_fs_request *request, struct lm_node *node, const char *name,
                  struct lm_child *child);
    int (*readlink)(struct lm_fs_request *request, struct lm_node *node, GString *target);
    /* Files and directories alike; may set the cache flags of info. */
    int (*open)(struct lm_fs_request *request, struct lm_node *node, struct fuse_file_info *info,
                struct lm_handle **handle);
    /* Adds extended attributes by name, less their "user.lakemount." */
    void (*describe)(struct lm_fs_request *request, struct lm_node *node, GHashTable *attributes);

    int (*setattr)(struct lm_fs_request *request, struct lm_node *node, const struct stat *wanted,
                   int fields, struct lm_handle *handle);
    /* A directory or a regular file, by the type in mode. With info, it opens the file too. */
    int (*make)(struct lm_fs_request *request, struct lm_node *node, const char *name, mode_t mode,
                struct lm_child *child, struct fuse_file_info *info, struct lm_handle **handle);
    int (*remove)(struct lm_fs_request *request, struct lm_node *node, const char *name,
                  bool is_directory);
    int (*rename)(struct lm_fs_request *request, struct lm_node *node, const char *name,
                  struct lm_node *new_parent, const char *new_name, unsigned flags);
    int (*link)(struct lm_fs_request *request, struct lm_node *node, const char *name,
                struct lm_node *existing, struct lm_child *child);
};

struct lm_node_table {
    pthread_mutex_t lock; /* taken last: nothing else is locked under it */
    struct lm_node **buckets;
    size_t bucket_count;
    size_t count;
    bool closing;
};

void lm_nodes_init(struct lm_fs *fs);
/* Destroys every node, whatever its count. */
void lm_nodes_destroy(struct lm_fs *fs);

/* A reference to the node that is the same as model, or else to a copy of model. */
void *lm_node_intern(struct lm_fs *fs, void *model);
/* A reference to the node that is the same as model, or NULL. */
void *lm_node_find(struct lm_fs *fs, const void *model);
void *lm_node_hold(struct lm_fs *fs, void *node);
/* A reference to each node that has forget_expired. */
GPtrArray *lm_nodes_hold_expirable(struct lm_fs *fs);
/* Accepts NULL. */
void lm_node_release(struct lm_fs *fs, void *object, uint64_t references);
uint64_t lm_node_hash(uint64_t parent_hash, const char *name);

static inline bool lm_node_is_pending(const struct lm_node *node)
{
    return node->ops->is_pending && node->ops->is_pending(node);
}

static inline bool lm_opens_for_writing(const struct fuse_file_info *info)
{
    return (info->flags & O_ACCMODE) != O_RDONLY || (info->flags & O_TRUNC);
}

/* Positive, for programs that keep inode numbers in a signed integer. */
static inline uint64_t lm_inode_number(uint64_t hash)
{
    return hash >> 1 | 2;
}
