/* What a backend does for the calls of store.h. Its errors leave naming the location to the caller.
 */
#pragma once

#include "lakemount/store/store.h"

enum {
    LM_DELETE_BATCH = 1000 /* the most that S3 takes */
};

/* Locations below root, and what became of each. */
struct lm_delete_batch {
    const char *root;
    size_t count;
    const char *locations[LM_DELETE_BATCH];
    bool gone[LM_DELETE_BATCH];
    struct lm_error *refusals[LM_DELETE_BATCH]; /* allocated, for those that the store keeps */
};

struct lm_store_ops {
    enum lm_code (*get)(void *backend, const char *location, size_t limit, GString **content,
                        struct lm_object_info *info, struct lm_error *err);
    enum lm_code (*stat)(void *backend, const char *location, struct lm_object_info *info,
                         struct lm_error *err);
    enum lm_code (*list)(void *backend, const char *directory, const char *name_prefix,
                         lm_list_visitor visit, void *context, struct lm_error *err);
    enum lm_code (*list_all)(void *backend, const char *directory, lm_list_visitor visit,
                             void *context, struct lm_error *err);
    enum lm_code (*put)(void *backend, const char *location, const void *bytes, size_t length,
                        struct lm_error *err);
    enum lm_code (*create)(void *backend, const char *location, const void *bytes, size_t length,
                           struct lm_error *err);
    enum lm_code (*upload)(void *backend, const char *location,
                           const struct lm_upload_source *source, struct lm_error *err);
    enum lm_code (*remove)(void *backend, const char *location, struct lm_error *err);
    /* Fails only if going on is pointless. */
    enum lm_code (*remove_batch)(void *backend, struct lm_delete_batch *batch,
                                 struct lm_error *err);

    /* These are NULL where the backend has nothing to do. */
    enum lm_code (*prove_create)(void *backend, const char *directory, struct lm_error *err);
    enum lm_code (*remove_empty_directories)(void *backend, const char *directory,
                                             int64_t before_ms, struct lm_error *err);
    enum lm_code (*list_uploads)(void *backend, const char *directory, lm_upload_visitor visit,
                                 void *context, struct lm_error *err);
    enum lm_code (*abort_upload)(void *backend, const struct lm_unfinished_upload *upload,
                                 struct lm_error *err);
};

/* Each backend's struct starts with this. */
struct lm_backend {
    struct lm_shared shared;
    const struct lm_store_ops *ops;
};
