/* Objects as local files. */
#pragma once

#include <sys/stat.h>

#include "store/ops.h"

/* The local backend: the directories that may be reached. Immutable. */
struct lm_fence {
    struct lm_backend backend;
    GPtrArray *directories; /* with their symlinks resolved */
    struct lm_fence *outer; /* applies as well; NULL in the outermost, which allows everything */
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
void lm_local_describe(const struct stat *status, struct lm_object_info *info);

/* The operations of lm_store_ops. */
enum lm_code lm_local_get(void *fence, const char *path, size_t limit, GString **content,
                          struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_local_stat(void *fence, const char *path, struct lm_object_info *info,
                           struct lm_error *err);
enum lm_code lm_local_list(void *fence, const char *directory, const char *name_prefix,
                           lm_list_visitor visit, void *context, struct lm_error *err);
enum lm_code lm_local_list_all(void *fence, const char *directory, lm_list_visitor visit,
                               void *context, struct lm_error *err);
enum lm_code lm_local_put(void *fence, const char *path, const void *bytes, size_t length,
                          struct lm_error *err);
enum lm_code lm_local_create(void *fence, const char *path, const void *bytes, size_t length,
                             struct lm_error *err);
enum lm_code lm_local_upload(void *fence, const char *path, const struct lm_upload_source *source,
                             struct lm_error *err);
enum lm_code lm_local_remove(void *fence, const char *path, struct lm_error *err);
enum lm_code lm_local_remove_batch(void *fence, struct lm_delete_batch *batch,
                                   struct lm_error *err);
enum lm_code lm_local_remove_empty_directories(void *fence, const char *directory,
                                               int64_t before_ms, struct lm_error *err);
