/* Objects as local files. The calls are those of store.h, but leave naming the location to the
 * caller. Private to store/. */
#pragma once

#include <sys/stat.h>

#include "lakemount/store/store.h"

/* The directories that may be reached. A NULL fence allows everything. Immutable. */
struct lm_fence {
    struct lm_shared shared;
    GPtrArray *directories; /* with their symlinks resolved */
    struct lm_fence *outer; /* applies as well */
};

struct lm_fence *lm_fence_new(struct lm_fence *outer, const char *const *directories);
/* Gives an O_PATH descriptor. What is checked is the file that was opened, so no swapped symlink
 * gets past the fence; and O_PATH neither blocks on a FIFO nor touches a device. */
enum lm_code lm_fence_reach(const struct lm_fence *fence, const char *path, int *fd,
                            struct lm_error *err);
/* Opens a directory for reading, and durably makes what is missing of it. */
enum lm_code lm_fence_make_directory(const struct lm_fence *fence, const char *path, int *fd,
                                     struct lm_error *err);

struct lm_fd_path {
    char text[32];
};

/* A path that leads to the very file that fd has open. */
struct lm_fd_path lm_fd_path(int fd);

/* info may be NULL. */
enum lm_code lm_local_open_file(const struct lm_fence *fence, const char *path, int *fd,
                                struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_local_get(const struct lm_fence *fence, const char *path, size_t limit,
                          GString **content, struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_local_stat(const struct lm_fence *fence, const char *path,
                           struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_local_list(const struct lm_fence *fence, const char *directory,
                           const char *name_prefix, lm_list_visitor visit, void *context,
                           struct lm_error *err);

struct lm_local_content {
    const void *bytes;
    bool from_file; /* fd is read in place of bytes */
    int fd;
    uint64_t length;
    _Atomic uint64_t *progress;
};

enum lm_code lm_local_write(const struct lm_fence *fence, const char *path,
                            const struct lm_local_content *content, bool only_if_absent,
                            struct lm_error *err);
enum lm_code lm_local_delete(const struct lm_fence *fence, const char *path, struct lm_error *err);
