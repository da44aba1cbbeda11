#pragma once

#include "lakemount/cache/blocks/object.h"

/* The files of one snapshot: directory by directory in readdir order, which is bytewise. */
struct lm_sequence {
    struct lm_shared shared;
    struct lm_store *store;
    size_t count;
    /* Neither blocks. object_at is false for a file that can't be read; else the caller g_frees
     * object->location. path_at gives the path within the snapshot, to g_free. */
    bool (*object_at)(const struct lm_sequence *sequence, size_t index, struct lm_object *object);
    char *(*path_at)(const struct lm_sequence *sequence, size_t index);
};
