#include "rows/scan/projection.h"

#include "lakemount/base/text.h"
#include "lakemount/value/cast.h"
#include "rows/scan/constant.h"

/* How one field of a target gets its values. */
struct step {
    const struct lm_field *target;
    const struct step *parent;
    const struct lm_field *stored; /* or NULL */
    size_t index;                  /* of stored, among the wanted children of its parent */
    struct lm_vector *constant;    /* in place of stored: the value, and then a null */
    struct step *children;         /* as the target's, unless it is a constant */
};

struct lm_projection {
    struct lm_field *wanted;
    GHashTable *sources; /* from a field id of the first target to its stored column */
    size_t count;
    struct step roots[];
};

struct planner {
    const struct lm_projection_options *options;
    GHashTable *sources; /* NULL after the first target */
    GHashTable *needed;  /* from a stored column to the type to read it as */
    struct lm_error *err;
};

/* The children of a stored struct. Only those with no id are found by name. */
typedef struct {
    GHashTable *by_id;
    GHashTable *by_name;
    GHashTable *by_folded_name;
} stored_children;

static void clear_children(stored_children *children)
{
    g_hash_table_destroy(children->by_id);
    g_hash_table_destroy(children->by_name);
    g_hash_table_destroy(children->by_folded_name);
}

G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(stored_children, clear_children)

static enum lm_code blame_column(const struct step *step, struct lm_error *err)
{
    g_autoptr(GString) path = g_string_new(step->target->name);
    for (step = step->parent; step && step->parent; step = step->parent)
        g_string_prepend(g_string_prepend_c(path, '.'), step->target->name);
    return lm_error_wrap(err, "column %s", path->str);
}

static char *type_name(const struct lm_field *field)
{
    const char *recorded = lm_json_string(field->source, "type");
    return field->type.kind == LM_TYPE_OTHER && recorded ? g_strdup(recorded)
                                                         : lm_type_name(field->type);
}

static bool holds_only_nulls(const struct lm_field *field)
{
    return field->type.kind == LM_TYPE_OTHER &&
           lm_text_equal(lm_json_string(field->source, "type"), "unknown");
}

static enum lm_code index_children(const struct lm_field *stored, stored_children *children,
                                   struct lm_error *err)
{
    *children =
        (stored_children){g_hash_table_new(NULL, NULL), g_hash_table_new(g_str_hash, g_str_equal),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
    for (size_t i = 0; i < stored->children->len; i++) {
        struct lm_field *child = lm_field_at(stored, i);
        if (child->id == LM_NO_FIELD_ID) {
            g_hash_table_insert(children->by_name, child->name, child);
            g_hash_table_insert(children->by_folded_name, g_ascii_strdown(child->name, -1), child);
        } else if (!g_hash_table_insert(children->by_id, GINT_TO_POINTER(child->id), child)) {
            return lm_fail(err, LM_CORRUPT, "column %s: another column has the same field id",
                           child->name);
        }
    }
    return LM_OK;
}

/* The specification puts an identity partition value before the name mapping: in a migrated Hive
 * table the directory counts, and not a stored column of the same name. */
static GPtrArray *mapped_names(const struct planner *planner, const struct lm_field *target)
{
    const struct lm_projection_options *options = planner->options;
    if (!options->agrees_with_partition && lm_identity_value_of(target, options->partition))
        return NULL;
    return g_hash_table_lookup(options->mapped_names, GINT_TO_POINTER(target->id));
}

static const struct lm_field *find_stored(const struct planner *planner,
                                          const stored_children *children,
                                          const struct lm_field *target)
{
    const struct lm_field *found =
        g_hash_table_lookup(children->by_id, GINT_TO_POINTER(target->id));
    if (!found && planner->options->has_fixed_names)
        return g_hash_table_lookup(children->by_name, target->name);
    const GPtrArray *names = mapped_names(planner, target);
    for (guint i = 0; !found && names && i < names->len; i++)
        found = g_hash_table_lookup(children->by_name, names->pdata[i]);
    return found;
}

/* Hive lowers the case of a table's names and not of its files', and Trino reads through that. */
static const struct lm_field *find_folded(const struct planner *planner,
                                          const stored_children *children,
                                          const struct lm_field *target, GHashTable *taken)
{
    const GPtrArray *names = mapped_names(planner, target);
    for (guint i = 0; names && i < names->len; i++) {
        const struct lm_field *found =
            g_hash_table_lookup(children->by_folded_name, names->pdata[i]);
        if (found && !g_hash_table_contains(taken, found))
            return found;
    }
    return NULL;
}

/* Some writers leave dates and times as bare integers, in Iceberg's units. */
static bool can_read_as(struct lm_type stored, struct lm_type target)
{
    if (stored.kind == LM_TYPE_INT && target.kind == LM_TYPE_DATE)
        return true;
    if (stored.kind == LM_TYPE_LONG && target.kind >= LM_TYPE_TIME &&
        target.kind <= LM_TYPE_TIMESTAMPTZ)
        return true;
    return lm_type_is_nested(stored) ? stored.kind == target.kind : lm_type_casts(stored, target);
}

/* Engines drop the nanoseconds of Hive's timestamps, which the readers can do as they decode. */
static enum lm_type_kind kind_to_read(enum lm_type_kind stored, enum lm_type_kind target)
{
    bool has_nanoseconds = stored == LM_TYPE_TIMESTAMP_NS || stored == LM_TYPE_TIMESTAMPTZ_NS;
    if (!has_nanoseconds || (target != LM_TYPE_TIMESTAMP && target != LM_TYPE_TIMESTAMPTZ))
        return stored;
    return stored == LM_TYPE_TIMESTAMP_NS ? LM_TYPE_TIMESTAMP : LM_TYPE_TIMESTAMPTZ;
}

static void need(struct planner *planner, const struct lm_field *stored, enum lm_type_kind kind)
{
    g_hash_table_insert(planner->needed, (void *)stored, GINT_TO_POINTER(kind));
}

static bool is_readable(const struct lm_field *stored)
{
    bool any = false;
    bool all = true;
    for (size_t i = 0; i < stored->children->len; i++) {
        bool readable = is_readable(lm_field_at(stored, i));
        any |= readable;
        all &= readable;
    }
    if (stored->type.kind == LM_TYPE_STRUCT)
        return any;
    return all && (stored->type.kind != LM_TYPE_OTHER || holds_only_nulls(stored));
}

/* The least of a column that still tells where the structs above it are null. */
static void need_little_of(struct planner *planner, const struct lm_field *stored)
{
    if (!g_hash_table_contains(planner->needed, stored))
        need(planner, stored, kind_to_read(stored->type.kind, LM_TYPE_TIMESTAMP));
    for (size_t i = 0; i < stored->children->len; i++) {
        const struct lm_field *child = lm_field_at(stored, i);
        if (!is_readable(child))
            continue;
        need_little_of(planner, child);
        if (stored->type.kind == LM_TYPE_STRUCT)
            return;
    }
}

static enum lm_code plan_constant(struct planner *planner, struct step *step, bool is_absent)
{
    if (is_absent && planner->options->needs_every_column)
        return lm_fail(planner->err, LM_CORRUPT, "the file lacks it");
    step->constant = lm_vector_for_field(step->target, 2);
    if (is_absent)
        LM_TRY(lm_append_absent_value(step->constant, step->target, planner->options->partition,
                                      planner->err));
    else
        lm_vector_append_null(step->constant);
    lm_vector_append_null(step->constant);
    return LM_OK;
}

static enum lm_code plan(struct planner *planner, struct step *step, const struct lm_field *stored);

/* Spark would take such columns by position or fail, and Trino would give nulls. */
static enum lm_code check_identifiable(const struct planner *planner, const struct step *step,
                                       const stored_children *children)
{
    if (g_hash_table_size(children->by_id) > 0 || g_hash_table_size(children->by_name) == 0 ||
        g_hash_table_size(planner->options->mapped_names) > 0 || planner->options->has_fixed_names)
        return LM_OK;
    lm_fail(planner->err, LM_CORRUPT,
            "its %s have no field ids, and the table has no name mapping to find them by; set the "
            "property schema.name-mapping.default, and mount again",
            step->parent ? "members" : "columns");
    return step->parent ? blame_column(step, planner->err) : LM_CORRUPT;
}

static enum lm_code plan_struct(struct planner *planner, struct step *step)
{
    size_t count = step->target->children->len;
    g_auto(stored_children) children;
    LM_TRY(index_children(step->stored, &children, planner->err));
    LM_TRY(check_identifiable(planner, step, &children));
    g_autofree const struct lm_field **found = g_new(const struct lm_field *, count);
    g_autoptr(GHashTable) taken = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < count; i++) {
        found[i] = find_stored(planner, &children, step->children[i].target);
        g_hash_table_add(taken, (void *)found[i]);
    }
    bool reads_a_child = false;
    for (size_t i = 0; i < count; i++) {
        if (!found[i])
            found[i] = find_folded(planner, &children, step->children[i].target, taken);
        LM_TRY(plan(planner, &step->children[i], found[i]));
        reads_a_child |= step->children[i].stored != NULL;
    }
    if (!reads_a_child && step->parent)
        need_little_of(planner, step->stored);
    return LM_OK;
}

static enum lm_code plan_children(struct planner *planner, struct step *step)
{
    size_t count = step->target->children->len;
    step->children = g_new0(struct step, count);
    for (size_t i = 0; i < count; i++)
        step->children[i] = (struct step){.target = lm_field_at(step->target, i), .parent = step};
    if (step->target->type.kind == LM_TYPE_STRUCT)
        return plan_struct(planner, step);
    for (size_t i = 0; i < count; i++) {
        const struct lm_field *stored = lm_field_at(step->stored, i);
        need(planner, stored, stored->type.kind);
        LM_TRY(plan(planner, &step->children[i], stored));
    }
    return LM_OK;
}

static enum lm_code refuse_type(const struct step *step, const struct lm_field *stored,
                                struct lm_error *err)
{
    g_autofree char *wanted = type_name(step->target);
    g_autofree char *held = type_name(stored);
    if (step->target->type.kind == LM_TYPE_OTHER)
        lm_fail(err, LM_UNSUPPORTED,
                "values of the type %s can't be shown; name the other columns to \"lakemount cat "
                "--columns\"",
                wanted);
    else
        lm_fail(err, LM_CORRUPT, "it is stored as %s, which can't be read as the table's %s", held,
                wanted);
    return blame_column(step, err);
}

static enum lm_code plan(struct planner *planner, struct step *step, const struct lm_field *stored)
{
    if (!stored || holds_only_nulls(stored) || holds_only_nulls(step->target))
        return plan_constant(planner, step, !stored) == LM_OK ? LM_OK
                                                              : blame_column(step, planner->err);
    if (!can_read_as(stored->type, step->target->type))
        return refuse_type(step, stored, planner->err);
    step->stored = stored;
    need(planner, stored, kind_to_read(stored->type.kind, step->target->type.kind));
    if (planner->sources && step->parent)
        g_hash_table_insert(planner->sources, GINT_TO_POINTER(step->target->id), (void *)stored);
    return plan_children(planner, step);
}

/* Copies the needed columns, and notes in indexes where each went. */
static struct lm_field *prune(const struct lm_field *stored, GHashTable *needed,
                              GHashTable *indexes)
{
    struct lm_field *copy = lm_field_new(stored->id, stored->name, stored->required, stored->type);
    copy->type.kind = GPOINTER_TO_INT(g_hash_table_lookup(needed, stored));
    copy->source = cJSON_Duplicate(stored->source, true);
    for (size_t i = 0; i < stored->children->len; i++) {
        struct lm_field *child = lm_field_at(stored, i);
        if (!g_hash_table_contains(needed, child))
            continue;
        g_hash_table_insert(indexes, child, GUINT_TO_POINTER(copy->children->len));
        g_ptr_array_add(copy->children, prune(child, needed, indexes));
    }
    return copy;
}

static void set_indexes(struct step *step, GHashTable *indexes)
{
    step->index = GPOINTER_TO_UINT(g_hash_table_lookup(indexes, step->stored));
    for (size_t i = 0; step->children && i < step->target->children->len; i++)
        set_indexes(&step->children[i], indexes);
}

enum lm_code lm_projection_new(const struct lm_projection_options *options,
                               struct lm_projection **projection, struct lm_error *err)
{
    g_autoptr(lm_projection) made =
        g_malloc0(sizeof *made + options->target_count * sizeof *made->roots);
    made->sources = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);
    for (size_t i = 0; i < options->target_count; i++) {
        struct planner planner = {options, i == 0 ? made->sources : NULL, needed, err};
        made->roots[made->count++].target = options->targets[i];
        LM_TRY(plan(&planner, &made->roots[i], options->stored));
    }
    g_autoptr(GHashTable) indexes = g_hash_table_new(NULL, NULL);
    made->wanted = prune(options->stored, needed, indexes);
    for (size_t i = 0; i < made->count; i++)
        set_indexes(&made->roots[i], indexes);
    *projection = g_steal_pointer(&made);
    return LM_OK;
}

static void clear_step(struct step *step)
{
    for (size_t i = 0; step->children && i < step->target->children->len; i++)
        clear_step(&step->children[i]);
    g_free(step->children);
    lm_unref(step->constant);
}

void lm_projection_free(struct lm_projection *projection)
{
    if (!projection)
        return;
    for (size_t i = 0; i < projection->count; i++)
        clear_step(&projection->roots[i]);
    lm_field_free(projection->wanted);
    g_hash_table_destroy(projection->sources);
    g_free(projection);
}

const struct lm_field *lm_projection_wanted(const struct lm_projection *projection)
{
    return projection->wanted;
}

const struct lm_field *lm_projection_source(const struct lm_projection *projection, int field_id)
{
    return g_hash_table_lookup(projection->sources, GINT_TO_POINTER(field_id));
}

/* A member of a struct is null wherever the struct is. */
static struct lm_vector *spread(const struct lm_vector *constant, const struct lm_vector *parent)
{
    bool in_struct = parent->type.kind == LM_TYPE_STRUCT;
    size_t count = in_struct ? parent->length : parent->offsets[parent->length];
    g_autofree uint32_t *rows = g_new0(uint32_t, MAX(count, 1));
    if (!in_struct || !parent->nulls) {
        LM_SCOPED struct lm_vector *one = lm_vector_take(constant, rows, 1);
        return lm_vector_repeat(one, count);
    }
    for (size_t i = 0; i < count; i++)
        rows[i] = parent->nulls[i];
    return lm_vector_take(constant, rows, count);
}

static enum lm_code apply(const struct step *step, const struct lm_vector *stored,
                          struct lm_vector **vector, struct lm_error *err)
{
    struct lm_type type = step->target->type;
    size_t row = 0;
    if (!lm_type_is_nested(type))
        return lm_vector_cast(stored, type, vector, &row, err) == LM_OK ? LM_OK
                                                                        : blame_column(step, err);
    LM_SCOPED struct lm_vector *made =
        lm_vector_new(type, step->target->children->len, stored->length);
    made->length = stored->length;
    if (stored->nulls)
        memcpy(lm_vector_nulls(made), stored->nulls, stored->length);
    if (type.kind != LM_TYPE_STRUCT)
        memcpy(made->offsets, stored->offsets, (stored->length + 1) * sizeof *made->offsets);
    for (size_t i = 0; i < made->child_count; i++) {
        const struct step *child = &step->children[i];
        if (child->constant)
            made->children[i] = spread(child->constant, stored);
        else
            LM_TRY(apply(child, stored->children[child->index], &made->children[i], err));
    }
    *vector = g_steal_pointer(&made);
    return LM_OK;
}

enum lm_code lm_projection_apply(const struct lm_projection *projection, size_t target,
                                 const struct lm_vector *stored, struct lm_vector **batch,
                                 struct lm_error *err)
{
    return apply(&projection->roots[target], stored, batch, err);
}
