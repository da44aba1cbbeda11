/* What differs between two versions, from metadata alone. */
#pragma once

#include "lakemount/query/request.h"

struct lm_file_state {
    int64_t size; /* -1 if the version has no such file */
    int64_t rows; /* -1 in a file set */
};

struct lm_file_change {
    const char *path;
    bool is_deletes;
    struct lm_file_state from;
    struct lm_file_state to;
};

struct lm_file_changes {
    struct lm_shared shared;
    GArray *changes; /* of lm_file_change, by path */
    GStringChunk *paths;
    int64_t from_rows; /* in each version's data files; -1 if unknown */
    int64_t to_rows;
    bool from_has_deletes;
    bool to_has_deletes;
};

/* Reads only the manifests that the versions do not share. within may be NULL. */
enum lm_code lm_diff_files(struct lm_lake *lake, const struct lm_version *from,
                           const struct lm_version *to, const char *within,
                           struct lm_file_changes **changes, struct lm_error *err);
/* object as lm_diff_files made it, or NULL if it is anything else. */
struct lm_file_changes *lm_file_changes_cast(void *object);

/* Appends to changes an object of "kind", "name", "from" and "to" for each difference of schema,
 * contract, code or inputs. */
void lm_diff_provenance(const struct lm_version *from, const struct lm_version *to, cJSON *changes);
