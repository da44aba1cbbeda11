/* A named, typed column, and the columns nested in it. */
#pragma once

#include "lakemount/base/json.h"
#include "lakemount/value/type.h"

enum {
    LM_NO_FIELD_ID = -1 /* of a column in a file that records none */
};

/* A list has the one child "element", and a map "key" and "value". */
struct lm_field {
    int id;
    char *name;
    bool required;
    struct lm_type type;
    GPtrArray *children; /* of lm_field, owned; never NULL */
    cJSON *source; /* as parsed, less its children, so that doc and defaults survive; or NULL */
};

struct lm_field *lm_field_new(int id, const char *name, bool required, struct lm_type type);
struct lm_field *lm_field_copy(const struct lm_field *field); /* with its children */
void lm_field_free(struct lm_field *field);
typedef struct lm_field lm_field;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_field, lm_field_free)

struct lm_field *lm_field_child(const struct lm_field *parent, const char *name);
/* LM_CORRUPT if two columns of one struct, at any depth, have the same name. */
enum lm_code lm_field_check_names(const struct lm_field *field, struct lm_error *err);

static inline struct lm_field *lm_field_at(const struct lm_field *parent, size_t index)
{
    return parent->children->pdata[index];
}
