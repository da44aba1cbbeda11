#include "lakemount/value/field.h"

#include <string.h>

static void free_child(void *field)
{
    lm_field_free(field);
}

struct lm_field *lm_field_new(int id, const char *name, bool required, struct lm_type type)
{
    struct lm_field *field = g_new0(struct lm_field, 1);
    *field = (struct lm_field){
        id, g_strdup(name), required, type, g_ptr_array_new_with_free_func(free_child), NULL};
    return field;
}

void lm_field_free(struct lm_field *field)
{
    if (!field)
        return;
    g_ptr_array_free(field->children, TRUE);
    cJSON_Delete(field->source);
    g_free(field->name);
    g_free(field);
}

struct lm_field *lm_field_child(const struct lm_field *parent, const char *name)
{
    for (guint i = 0; i < parent->children->len; i++) {
        struct lm_field *child = parent->children->pdata[i];
        if (strcmp(child->name, name) == 0)
            return child;
    }
    return NULL;
}

enum lm_code lm_field_check_names(const struct lm_field *field, struct lm_error *err)
{
    if (field->children->len == 0)
        return LM_OK;
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < field->children->len; i++) {
        const struct lm_field *child = lm_field_at(field, i);
        if (!g_hash_table_add(seen, child->name))
            return lm_fail(err, LM_CORRUPT, "it has two columns named \"%s\"", child->name);
        LM_TRY(lm_field_check_names(child, err));
    }
    return LM_OK;
}

struct lm_field *lm_field_copy(const struct lm_field *field)
{
    struct lm_field *copy = lm_field_new(field->id, field->name, field->required, field->type);
    copy->source = cJSON_Duplicate(field->source, true);
    for (guint i = 0; i < field->children->len; i++)
        g_ptr_array_add(copy->children, lm_field_copy(field->children->pdata[i]));
    return copy;
}
