/* A footer's schema as structs, lists and maps, with the levels by which Parquet records them. */
#pragma once

#include "lakemount/format/parquet/footer.h"
#include "lakemount/value/field.h"

/* Shaped as an lm_field is. Every old layout of lists and maps looks like the present one here. */
struct lm_parquet_column {
    const char *name;
    int id; /* or LM_NO_FIELD_ID */
    bool required;
    struct lm_type type; /* as lm_data_file describes it */
    const struct lm_parquet_node *node;
    bool old_layout;      /* of a list or map */
    unsigned repetition;  /* the number of lists and maps above it */
    unsigned slot_level;  /* the definition level from which it has a row, perhaps a null one */
    unsigned value_level; /* and that from which the row is not null */
    const struct lm_parquet_column *parent;
    size_t index; /* among its parent's children */
    GPtrArray *children;
};

/* Borrows from footer. */
struct lm_parquet_column *lm_parquet_layout(const struct lm_parquet_footer *footer);
void lm_parquet_column_free(struct lm_parquet_column *column);
typedef struct lm_parquet_column lm_parquet_column;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_parquet_column, lm_parquet_column_free)

static inline const struct lm_parquet_column *
lm_parquet_column_at(const struct lm_parquet_column *parent, size_t index)
{
    return parent->children->pdata[index];
}

/* Puts the column's full name before the error's text, and returns its code. */
enum lm_code lm_parquet_blame(const struct lm_parquet_column *column, struct lm_error *err);
/* Names a type that is LM_TYPE_OTHER. */
const char *lm_parquet_other_type(const struct lm_parquet_column *column);
struct lm_field *lm_parquet_field(const struct lm_parquet_column *column);
