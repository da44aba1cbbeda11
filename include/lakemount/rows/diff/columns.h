/* The columns that two schemas share, under which a row diff reads both versions. */
#pragma once

#include "lakemount/base/error.h"
#include "lakemount/value/field.h"

enum lm_column_change_kind {
    LM_COLUMN_REMOVED,
    LM_COLUMN_ADDED,
    LM_COLUMN_INCOMPARABLE, /* no one type holds the values of both */
    LM_COLUMN_RENAMED,
};

struct lm_column_change {
    enum lm_column_change_kind kind;
    char *name; /* with dots, if it is nested */
    char *from; /* its type, or for a rename its name; NULL on a side that lacks it */
    char *to;
};

struct lm_shared_columns {
    /* These differ only in ids and defaults. Names and order are those of the second schema, and
     * each type is the wider of the two. */
    struct lm_field *from;
    struct lm_field *to;
    GArray *changes; /* of lm_column_change */
};

/* Matches columns by id if the schemas are of one table, else by name. LM_INVALID if none match.
 * Clear shared whatever the outcome. */
enum lm_code lm_shared_columns_find(const struct lm_field *from, const struct lm_field *to,
                                    bool by_id, struct lm_shared_columns *shared,
                                    struct lm_error *err);
void lm_shared_columns_clear(struct lm_shared_columns *shared);
/* Whether some column is left out of the comparison. */
bool lm_shared_columns_omit_any(const struct lm_shared_columns *shared);

/* A column outside any list or map. */
struct lm_key_column {
    char *name; /* with dots, if it is nested */
    const struct lm_field *field;
    GArray *path; /* of guint: which child to take at each level */
};

/* An empty array of lm_key_column, which owns them. */
GArray *lm_key_columns_new(void);
/* Adds the column with that name or, if name is NULL, that id. False if there is none. */
bool lm_key_columns_add(GArray *key, const struct lm_field *columns, const char *name, int id);
