#include "lakemount/rows/diff/columns.h"

#include <string.h>

enum {
    MAX_PRECISION = 38,
    INT_DIGITS = 10,
    LONG_DIGITS = 19
};

struct matcher {
    bool by_id;
    GArray *changes;
};

/* One column on each side. Either may be NULL. */
struct pair {
    struct lm_field *from;
    struct lm_field *to;
};

static char *join_name(const char *parent, const char *name)
{
    return parent ? g_strconcat(parent, ".", name, NULL) : g_strdup(name);
}

static void clear_change(void *item)
{
    struct lm_column_change *change = item;
    g_free(change->name);
    g_free(change->from);
    g_free(change->to);
}

/* Takes from and to. */
static void note(struct matcher *matcher, enum lm_column_change_kind kind, const char *name,
                 char *from, char *to)
{
    struct lm_column_change change = {kind, g_strdup(name), from, to};
    g_array_append_val(matcher->changes, change);
}

/* The digits before the point; negative unless the type is an integer or a decimal. */
static int whole_digits(struct lm_type type)
{
    if (type.kind == LM_TYPE_DECIMAL)
        return type.precision - type.scale;
    if (type.kind == LM_TYPE_INT)
        return INT_DIGITS;
    return type.kind == LM_TYPE_LONG ? LONG_DIGITS : -1;
}

static bool holds(struct lm_type wide, struct lm_type narrow)
{
    return lm_type_promotes(narrow, wide) ||
           (narrow.kind == LM_TYPE_DATE &&
            (wide.kind == LM_TYPE_TIMESTAMP || wide.kind == LM_TYPE_TIMESTAMP_NS));
}

static bool find_common_type(struct lm_type a, struct lm_type b, struct lm_type *common)
{
    if (holds(b, a) || holds(a, b)) {
        *common = holds(b, a) ? b : a;
        return true;
    }
    int scale = MAX(a.scale, b.scale);
    *common =
        (struct lm_type){LM_TYPE_DECIMAL, MAX(whole_digits(a), whole_digits(b)) + scale, scale};
    return whole_digits(a) >= 0 && whole_digits(b) >= 0 && common->precision <= MAX_PRECISION;
}

static struct lm_field *without_children(const struct lm_field *field, const char *name,
                                         struct lm_type type)
{
    struct lm_field *copy = lm_field_new(field->id, name, field->required, type);
    copy->source = cJSON_Duplicate(field->source, true);
    return copy;
}

static struct pair match(struct matcher *matcher, const struct lm_field *from,
                         const struct lm_field *to, const char *name);

static void adopt(struct pair parent, struct pair child)
{
    if (!child.to)
        return;
    g_ptr_array_add(parent.from->children, child.from);
    g_ptr_array_add(parent.to->children, child.to);
}

static void *identity_of(const struct matcher *matcher, const struct lm_field *field)
{
    return matcher->by_id ? (void *)&field->id : field->name;
}

static void match_members(struct matcher *matcher, const struct lm_field *from,
                          const struct lm_field *to, const char *parent, struct pair shared)
{
    g_autoptr(GHashTable) unmatched = matcher->by_id ? g_hash_table_new(g_int_hash, g_int_equal)
                                                     : g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < from->children->len; i++)
        g_hash_table_insert(unmatched, identity_of(matcher, lm_field_at(from, i)),
                            lm_field_at(from, i));
    for (guint i = 0; i < to->children->len; i++) {
        const struct lm_field *after = lm_field_at(to, i);
        const struct lm_field *before = g_hash_table_lookup(unmatched, identity_of(matcher, after));
        g_autofree char *name = join_name(parent, after->name);
        if (!before) {
            note(matcher, LM_COLUMN_ADDED, name, NULL, lm_type_name(after->type));
            continue;
        }
        g_hash_table_remove(unmatched, identity_of(matcher, after));
        if (strcmp(before->name, after->name) != 0)
            note(matcher, LM_COLUMN_RENAMED, name, g_strdup(before->name), g_strdup(after->name));
        adopt(shared, match(matcher, before, after, name));
    }
    for (guint i = 0; i < from->children->len; i++) {
        const struct lm_field *before = lm_field_at(from, i);
        g_autofree char *name = join_name(parent, before->name);
        if (g_hash_table_contains(unmatched, identity_of(matcher, before)))
            note(matcher, LM_COLUMN_REMOVED, name, lm_type_name(before->type), NULL);
    }
}

/* Gives two NULLs if nothing of the column can be compared. */
static struct pair match(struct matcher *matcher, const struct lm_field *from,
                         const struct lm_field *to, const char *name)
{
    struct lm_type type;
    if (!find_common_type(from->type, to->type, &type)) {
        note(matcher, LM_COLUMN_INCOMPARABLE, name, lm_type_name(from->type),
             lm_type_name(to->type));
        return (struct pair){0};
    }
    struct pair shared = {without_children(from, to->name, type),
                          without_children(to, to->name, type)};
    if (type.kind == LM_TYPE_STRUCT)
        match_members(matcher, from, to, name, shared);
    for (guint i = 0; type.kind != LM_TYPE_STRUCT && i < to->children->len; i++) {
        g_autofree char *inner = join_name(name, lm_field_at(to, i)->name);
        adopt(shared, match(matcher, lm_field_at(from, i), lm_field_at(to, i), inner));
    }
    guint needed = type.kind == LM_TYPE_STRUCT ? MIN(to->children->len, 1) : to->children->len;
    if (shared.to->children->len >= needed)
        return shared;
    lm_field_free(shared.from);
    lm_field_free(shared.to);
    return (struct pair){0};
}

enum lm_code lm_shared_columns_find(const struct lm_field *from, const struct lm_field *to,
                                    bool by_id, struct lm_shared_columns *shared,
                                    struct lm_error *err)
{
    struct matcher matcher = {by_id, g_array_new(FALSE, FALSE, sizeof(struct lm_column_change))};
    g_array_set_clear_func(matcher.changes, clear_change);
    struct pair root = match(&matcher, from, to, NULL);
    *shared = (struct lm_shared_columns){root.from, root.to, matcher.changes};
    if (!root.to)
        return lm_fail(err, LM_INVALID,
                       "the versions have no column in common, so their rows can't be compared");
    return LM_OK;
}

void lm_shared_columns_clear(struct lm_shared_columns *shared)
{
    g_clear_pointer(&shared->from, lm_field_free);
    g_clear_pointer(&shared->to, lm_field_free);
    g_clear_pointer(&shared->changes, g_array_unref);
}

bool lm_shared_columns_omit_any(const struct lm_shared_columns *shared)
{
    for (guint i = 0; i < shared->changes->len; i++) {
        if (g_array_index(shared->changes, struct lm_column_change, i).kind != LM_COLUMN_RENAMED)
            return true;
    }
    return false;
}

static void clear_key_column(void *item)
{
    struct lm_key_column *column = item;
    g_free(column->name);
    g_array_unref(column->path);
}

GArray *lm_key_columns_new(void)
{
    GArray *key = g_array_new(FALSE, FALSE, sizeof(struct lm_key_column));
    g_array_set_clear_func(key, clear_key_column);
    return key;
}

static bool find_key_column(const struct lm_field *parent, const char *parent_name,
                            const char *name, int id, struct lm_key_column *column)
{
    for (guint i = 0; parent->type.kind == LM_TYPE_STRUCT && i < parent->children->len; i++) {
        const struct lm_field *child = lm_field_at(parent, i);
        g_autofree char *full_name = join_name(parent_name, child->name);
        if (name ? strcmp(full_name, name) == 0 : child->id == id)
            *column = (struct lm_key_column){g_steal_pointer(&full_name), child,
                                             g_array_new(FALSE, FALSE, sizeof(guint))};
        else if (!find_key_column(child, full_name, name, id, column))
            continue;
        g_array_prepend_val(column->path, i);
        return true;
    }
    return false;
}

bool lm_key_columns_add(GArray *key, const struct lm_field *columns, const char *name, int id)
{
    struct lm_key_column column;
    if (!find_key_column(columns, NULL, name, id, &column))
        return false;
    g_array_append_val(key, column);
    return true;
}
