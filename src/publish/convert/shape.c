#include "publish/convert/shape.h"

#include "lakemount/base/text.h"
#include "lakemount/format/avro/schema.h"
#include "lakemount/format/data_file.h"
#include "lakemount/iceberg/datafile/parquet_file.h"
#include "lakemount/value/cast.h"

struct lm_shape {
    const struct lm_field *target;
    char *path;
    bool is_stored;
    size_t position;            /* among the stored parent's children */
    struct lm_vector *constant; /* one row, where the file has no values for the column */
    struct lm_shape *children;
};

struct lm_field *lm_match_column(const struct lm_field *parent, const char *name, size_t guess)
{
    if (guess < parent->children->len && g_str_equal(lm_field_at(parent, guess)->name, name))
        return lm_field_at(parent, guess);
    struct lm_field *found = lm_field_child(parent, name);
    for (guint i = 0; i < parent->children->len && !found; i++) {
        struct lm_field *field = lm_field_at(parent, i);
        g_autofree char *escaped = lm_avro_legal_name(field->name);
        if (g_ascii_strcasecmp(field->name, name) == 0 || g_str_equal(escaped, name))
            found = field;
    }
    return found;
}

enum lm_code lm_check_readable(const struct lm_field *stored, const char *path,
                               struct lm_error *err)
{
    const char *type = lm_json_string(stored->source, "type");
    if (stored->type.kind != LM_TYPE_OTHER || lm_text_equal(type, "unknown"))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "column \"%s\" has a type that an Iceberg table can't take (%s); cast it or "
                   "leave it out",
                   path, type ?: "unnamed");
}

static bool has_zone(struct lm_type type)
{
    return type.kind == LM_TYPE_TIMESTAMPTZ || type.kind == LM_TYPE_TIMESTAMPTZ_NS;
}

static bool has_nanoseconds(struct lm_type type)
{
    return type.kind == LM_TYPE_TIMESTAMP_NS || type.kind == LM_TYPE_TIMESTAMPTZ_NS;
}

static enum lm_code check_type(const struct lm_shape_options *options, const struct lm_shape *shape,
                               struct lm_type from, struct lm_error *err)
{
    struct lm_type to = shape->target->type;
    bool casts = lm_type_is_nested(from) ? from.kind == to.kind : lm_type_casts(from, to);
    bool is_instant = options->has_int96 && from.kind == LM_TYPE_TIMESTAMP_NS;
    if (casts && (has_zone(from) == has_zone(to) || is_instant))
        return LM_OK;
    g_autofree char *found = lm_type_name(from);
    g_autofree char *wanted = lm_type_name(to);
    return lm_fail(err, LM_INVALID, "column \"%s\" is %s but is %s in the table%s; cast it to %s",
                   shape->path, found, wanted, casts ? ", and no time zone is guessed" : "",
                   wanted);
}

/* Its directory's value, else the table's default for writers, else null. */
static enum lm_code plan_constant(struct lm_shape *shape, GPtrArray *directories,
                                  struct lm_error *err)
{
    const struct lm_field *field = shape->target;
    const struct lm_directory_value *directory =
        directories ? lm_directory_value_find(directories, field->name) : NULL;
    const cJSON *fallback = lm_json_get(field->source, "write-default");
    g_autofree char *printed =
        fallback && !cJSON_IsString(fallback) ? lm_json_print(fallback, false) : NULL;
    const char *text = directory ? directory->text : printed ?: cJSON_GetStringValue(fallback);
    shape->constant = lm_vector_for_field(field, 1);
    if (!text && field->required)
        return lm_fail(err, LM_INVALID, "it lacks column \"%s\", which the table requires; add it",
                       shape->path);
    if (!text) {
        lm_vector_append_null(shape->constant);
        return LM_OK;
    }
    if (lm_type_is_nested(field->type))
        return lm_fail(err, LM_INVALID,
                       "it lacks column \"%s\", whose default can't be written; add it",
                       shape->path);
    struct lm_value value = {0};
    if (lm_value_parse(field->type, text, &value, err) != LM_OK)
        return lm_error_wrap(err, "column \"%s\"", shape->path);
    lm_vector_append_value(shape->constant, &value);
    lm_value_clear(&value);
    return LM_OK;
}

static struct lm_shape *find_child(const struct lm_shape_options *options,
                                   const struct lm_shape *shape, const struct lm_field *column,
                                   size_t position)
{
    const struct lm_field *target = shape->target;
    if (target->type.kind != LM_TYPE_STRUCT)
        return &shape->children[position];
    bool by_id = options->is_kept && column->id != LM_NO_FIELD_ID;
    const struct lm_field *named = by_id ? NULL : lm_match_column(target, column->name, position);
    for (guint i = 0; i < target->children->len; i++) {
        guint index = (position + i) % target->children->len;
        if (by_id ? lm_field_at(target, index)->id == column->id
                  : lm_field_at(target, index) == named)
            return &shape->children[index];
    }
    return NULL;
}

static enum lm_code plan(const struct lm_shape_options *options, struct lm_shape *shape,
                         struct lm_field *stored, struct lm_error *err);

static enum lm_code plan_children(const struct lm_shape_options *options, struct lm_shape *shape,
                                  struct lm_field *stored, struct lm_error *err)
{
    const struct lm_field *target = shape->target;
    const char *dot = *shape->path ? "." : "";
    shape->children = g_new0(struct lm_shape, target->children->len + 1);
    for (guint i = 0; i < target->children->len; i++) {
        shape->children[i].target = lm_field_at(target, i);
        shape->children[i].path = g_strconcat(shape->path, dot, lm_field_at(target, i)->name, NULL);
    }
    for (guint i = 0; i < stored->children->len; i++) {
        struct lm_field *column = lm_field_at(stored, i);
        struct lm_shape *child = find_child(options, shape, column, i);
        if (!child && options->is_kept) {
            if (stored == options->stored)
                g_ptr_array_remove_index(stored->children, i--);
            continue;
        }
        if (!child || child->is_stored)
            return lm_fail(err, LM_INVALID, "column \"%s%s%s\" %s; rename or remove it",
                           shape->path, dot, column->name,
                           child ? "appears twice" : "is not in the table");
        child->is_stored = true;
        child->position = i;
        LM_TRY(plan(options, child, column, err));
    }
    for (guint i = 0; i < target->children->len; i++) {
        if (!shape->children[i].is_stored)
            LM_TRY(plan_constant(&shape->children[i], *dot ? NULL : options->directories, err));
    }
    return LM_OK;
}

/* By its statistics. pandas makes an empty column a double, and DuckDB an int. */
static bool has_only_nulls(const struct lm_parquet_footer *footer, const char *name)
{
    const struct lm_parquet_node *node =
        footer && footer->node_count > 1 ? footer->nodes + 1 : NULL;
    while (node && !g_str_equal(node->name, name))
        node = node->next_sibling;
    if (!node || node->physical == LM_PARQUET_GROUP || node->repetition != LM_PARQUET_OPTIONAL)
        return false;
    for (size_t i = 0; i < footer->row_group_count; i++) {
        if (footer->row_groups[i].chunks[node->leaf].nulls != footer->row_groups[i].rows)
            return false;
    }
    return footer->rows > 0;
}

static enum lm_code plan(const struct lm_shape_options *options, struct lm_shape *shape,
                         struct lm_field *stored, struct lm_error *err)
{
    LM_TRY(lm_check_readable(stored, shape->path, err));
    enum lm_code code = check_type(options, shape, stored->type, err);
    if (stored->type.kind == LM_TYPE_OTHER ||
        (code != LM_OK && lm_field_child(options->stored, stored->name) == stored &&
         has_only_nulls(options->footer, stored->name))) {
        shape->constant = lm_vector_for_field(shape->target, 1);
        lm_vector_append_null(shape->constant);
        return LM_OK;
    }
    LM_TRY(code);
    if (options->narrows_timestamps && has_nanoseconds(stored->type) &&
        !has_nanoseconds(shape->target->type))
        stored->type =
            (struct lm_type){has_zone(stored->type) ? LM_TYPE_TIMESTAMPTZ : LM_TYPE_TIMESTAMP, 0,
                             options->is_kept ? 0 : LM_NEVER_ROUNDED};
    return lm_type_is_nested(stored->type) ? plan_children(options, shape, stored, err) : LM_OK;
}

enum lm_code lm_shape_new(const struct lm_shape_options *options, struct lm_shape **shape,
                          struct lm_error *err)
{
    g_autoptr(lm_shape) made = g_new0(struct lm_shape, 1);
    made->target = options->target;
    made->path = g_strdup("");
    LM_TRY(plan_children(options, made, options->stored, err));
    *shape = g_steal_pointer(&made);
    return LM_OK;
}

static void clear_shape(struct lm_shape *shape)
{
    for (struct lm_shape *child = shape->children; child && child->target; child++)
        clear_shape(child);
    g_free(shape->children);
    g_free(shape->path);
    lm_unref(shape->constant);
}

void lm_shape_free(struct lm_shape *shape)
{
    if (shape)
        clear_shape(shape);
    g_free(shape);
}

bool lm_shape_has(const struct lm_shape *shape, size_t index)
{
    return shape->children[index].is_stored;
}

static bool is_utf8(struct lm_bytes bytes)
{
    const char *end = (const char *)bytes.data + bytes.length;
    for (const char *at = bytes.data; !g_utf8_validate_len(at, (size_t)(end - at), &at); at++) {
        if (*at != '\0')
            return false;
    }
    return true;
}

static enum lm_code cast(const struct lm_shape *shape, const struct lm_vector *stored,
                         struct lm_vector **made, size_t *row, struct lm_error *err)
{
    struct lm_type to = shape->target->type;
    bool must_be_text = to.kind == LM_TYPE_STRING && stored->type.kind != LM_TYPE_UUID;
    for (*row = 0; must_be_text && *row < stored->length; ++*row) {
        if (!lm_vector_is_null(stored, *row) && !is_utf8(lm_vector_bytes(stored, *row)))
            return lm_fail(
                err, LM_INVALID,
                "column \"%s\": the value is not UTF-8, as a string must be; correct it, or "
                "make the column binary",
                shape->path);
    }
    if (lm_vector_cast(stored, to, made, row, err) == LM_OK)
        return LM_OK;
    return lm_fail(err, LM_INVALID, "column \"%s\": %s, and nothing is rounded or cut; %s",
                   shape->path, err->text,
                   has_nanoseconds(stored->type) ? "round it (pandas: dt.round('us')), or create a "
                                                   "table of format v3 with a timestamp_ns column"
                                                 : "correct the data, or widen the column");
}

/* A struct's children are null wherever it is, and that breaks no rule. */
static enum lm_code check_required(const struct lm_shape *child, const struct lm_vector *values,
                                   const struct lm_vector *parent, size_t *row,
                                   struct lm_error *err)
{
    bool in_struct = parent->type.kind == LM_TYPE_STRUCT;
    for (*row = 0; child->target->required && values->nulls && *row < values->length; ++*row) {
        if (values->nulls[*row] && !(in_struct && lm_vector_is_null(parent, *row)))
            return lm_fail(err, LM_INVALID,
                           "column \"%s\" is null, but the table requires a value; fill it in",
                           child->path);
    }
    return LM_OK;
}

static enum lm_code check_all_null(const struct lm_shape *child, const struct lm_vector *stored,
                                   size_t *row, struct lm_error *err)
{
    for (*row = 0; stored->type.kind != LM_TYPE_OTHER && *row < stored->length; ++*row) {
        if (!lm_vector_is_null(stored, *row))
            return lm_fail(
                err, LM_INVALID,
                "column \"%s\" has a value, though the file's statistics say that it has "
                "none; write the file again",
                child->path);
    }
    return LM_OK;
}

static enum lm_code fill_child(const struct lm_shape *child, const struct lm_vector *parent,
                               struct lm_vector **made, size_t *row, struct lm_error *err)
{
    const struct lm_vector *stored = child->is_stored ? parent->children[child->position] : parent;
    if (child->constant && child->is_stored)
        LM_TRY(check_all_null(child, stored, row, err));
    if (child->constant)
        *made = lm_vector_repeat(child->constant, stored->length);
    else if (child->children)
        LM_TRY(lm_shape_apply(child, stored, made, row, err));
    else
        LM_TRY(cast(child, stored, made, row, err));
    /* A default, like any value, is there only where its struct is. */
    if (!child->is_stored && parent->nulls && !child->constant->nulls)
        memcpy(lm_vector_nulls(*made), parent->nulls, parent->length);
    return check_required(child, *made, parent, row, err);
}

enum lm_code lm_shape_apply(const struct lm_shape *shape, const struct lm_vector *stored,
                            struct lm_vector **batch, size_t *row, struct lm_error *err)
{
    bool repeats = stored->type.kind != LM_TYPE_STRUCT;
    LM_SCOPED struct lm_vector *made =
        lm_vector_new(stored->type, shape->target->children->len, stored->length);
    made->length = stored->length;
    if (stored->nulls)
        memcpy(lm_vector_nulls(made), stored->nulls, stored->length);
    if (repeats)
        memcpy(made->offsets, stored->offsets, (stored->length + 1) * sizeof *made->offsets);
    for (size_t i = 0; i < made->child_count; i++) {
        if (fill_child(&shape->children[i], stored, &made->children[i], row, err) == LM_OK)
            continue;
        size_t element = *row;
        for (*row = repeats ? 0 : element; repeats && stored->offsets[*row + 1] <= element;)
            ++*row;
        return err->code;
    }
    *batch = g_steal_pointer(&made);
    return LM_OK;
}
