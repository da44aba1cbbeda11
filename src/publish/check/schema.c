/* Grows a table's schema to take staged files, as far as Iceberg and the publisher allow. */
#include <string.h>

#include "lakemount/contract/check/check.h"
#include "lakemount/value/cast.h"
#include "publish/check/table.h"
#include "publish/convert/shape.h"

enum {
    HIGHEST_FIELD_ID = INT32_MAX - 200 /* the rest are reserved for metadata columns */
};

void lm_schema_plan_init(struct lm_schema_plan *plan, const struct lm_inspect_request *request)
{
    *plan = (struct lm_schema_plan){
        .request = request,
        .schema =
            request->table ? lm_schema_copy(request->table->metadata->schema) : lm_schema_new(0),
        .spellings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .changes = g_ptr_array_new_with_free_func(g_free),
    };
}

void lm_schema_plan_clear(struct lm_schema_plan *plan)
{
    g_clear_pointer(&plan->schema, lm_schema_free);
    g_clear_pointer(&plan->spellings, g_hash_table_unref);
    g_clear_pointer(&plan->changes, g_ptr_array_unref);
}

/* Not date to timestamp, which only v3 allows and few engines read. */
static bool widens(struct lm_type from, struct lm_type to)
{
    return from.kind != LM_TYPE_DATE && from.kind != LM_TYPE_OTHER && lm_type_promotes(from, to);
}

static bool is_nanoseconds(struct lm_type type)
{
    return type.kind == LM_TYPE_TIMESTAMP_NS || type.kind == LM_TYPE_TIMESTAMPTZ_NS;
}

static bool fits(const struct lm_column *column, struct lm_type type)
{
    /* PyIceberg writes a uuid as 16 plain bytes. */
    bool plain_uuid = type.kind == LM_TYPE_UUID && column->type.kind == LM_TYPE_FIXED &&
                      column->type.precision == 16;
    return lm_type_equal(column->type, type) || widens(column->type, type) || plain_uuid;
}

/* change is a phrase such as 'adds column "x"'. */
static enum lm_code allow_change(struct lm_schema_plan *plan, const char *change,
                                 struct lm_error *err)
{
    const struct lm_inspect_request *request = plan->request;
    if (!request->to_main)
        return lm_fail(err, LM_INVALID,
                       "it %s, but a schema belongs to the whole table and a branch can't change "
                       "it; publish the change to main with evolve=yes first",
                       change);
    if (!request->evolve)
        return lm_fail(err, LM_INVALID, "it %s; add evolve=yes to change the table's schema",
                       change);
    g_ptr_array_add(plan->changes, g_strdup(change));
    return LM_OK;
}

/* A name from the table's metadata may not be UTF-8. */
static char *spelling_key(const struct lm_field *parent, const char *name)
{
    g_autofree char *valid = g_utf8_make_valid(name, -1);
    g_autofree char *lower = g_utf8_strdown(valid, -1);
    return g_strdup_printf("%p %s", (const void *)parent, lower);
}

static void index_spellings(GHashTable *spellings, const struct lm_field *parent)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        const struct lm_field *field = parent->children->pdata[i];
        g_hash_table_insert(spellings, spelling_key(parent, field->name), field->name);
        index_spellings(spellings, field);
    }
}

/* Takes field. */
static enum lm_code attach(struct lm_schema_plan *plan, struct lm_field *parent,
                           struct lm_field *field, struct lm_error *err)
{
    if (g_hash_table_size(plan->spellings) == 0)
        index_spellings(plan->spellings, plan->schema->root);
    g_ptr_array_add(parent->children, field);
    char *key = spelling_key(parent, field->name);
    const char *sibling = g_hash_table_lookup(plan->spellings, key);
    g_hash_table_insert(plan->spellings, key, field->name);
    if (!sibling)
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "column \"%s\" differs from \"%s\" only in case, which engines can't tell "
                   "apart; use one spelling, or another name",
                   field->name, sibling);
}

static enum lm_code check_new_id(const struct lm_schema_plan *plan, const struct lm_column *column,
                                 struct lm_error *err)
{
    const struct lm_table *table = plan->request->table;
    int id = column->node->id;
    int last = table ? table->metadata->last_column_id : 0;
    if (id > last && id <= HIGHEST_FIELD_ID && !lm_schema_find(plan->schema, id))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "column \"%s\" has field id %d, which is reserved or belongs to another column, "
                   "and engines go by ids; write the file without field ids, or with the table's",
                   column->path, id);
}

static enum lm_code add_field(struct lm_schema_plan *plan, struct lm_field *parent,
                              const struct lm_column *column, struct lm_error *err)
{
    const struct lm_table *table = plan->request->table;
    if (is_nanoseconds(column->type) && (!table || table->metadata->format_version < 3))
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" has nanosecond timestamps, which engines round or misread in "
                       "a table below format v3; " LM_WRITE_MICROSECONDS,
                       column->path);
    if (column->node->has_id)
        LM_TRY(check_new_id(plan, column, err));

    /* Optional whatever this file says, since the next writer may say otherwise. */
    bool is_key = parent->type.kind == LM_TYPE_MAP && parent->children->len == 0;
    struct lm_field *field = lm_field_new(column->node->has_id ? column->node->id : LM_NO_FIELD_ID,
                                          column->name, is_key, column->type);
    LM_TRY(attach(plan, parent, field, err));
    for (size_t i = 0; i < column->children->len; i++)
        LM_TRY(add_field(plan, field, column->children->pdata[i], err));
    return LM_OK;
}

static enum lm_code refuse_uneven(const char *has_or_lacks, const char *name, struct lm_error *err)
{
    return lm_fail(err, LM_INVALID,
                   "it %s column \"%s\", unlike the files before it; make them alike, or add "
                   "evolve=yes to take every column",
                   has_or_lacks, name);
}

static enum lm_code add_new_column(struct lm_schema_plan *plan, struct lm_field *parent,
                                   const struct lm_column *column, struct lm_error *err)
{
    LM_TRY(add_field(plan, parent, column, err));
    if (!plan->request->table)
        return plan->files_seen == 0 || plan->request->evolve
                   ? LM_OK
                   : refuse_uneven("has", column->path, err);
    if (!plan->request->evolve && g_str_has_prefix(column->path, "__index_level_"))
        return lm_fail(err, LM_INVALID,
                       "it adds column \"%s\", which is pandas' row index; write with index=False, "
                       "or add evolve=yes to keep it",
                       column->path);
    g_autofree char *type = lm_type_name(column->type);
    g_autofree char *change = g_strdup_printf("adds column \"%s\" (%s)", column->path, type);
    return allow_change(plan, change, err);
}

static enum lm_code refuse_type(const struct lm_schema_plan *plan, const struct lm_field *field,
                                const struct lm_column *column, struct lm_error *err)
{
    g_autofree char *found = lm_type_name(column->type);
    g_autofree char *wanted = lm_type_name(field->type);
    const char *where = plan->request->table ? "the table" : "an earlier file";
    if (column->node->physical == LM_PARQUET_INT96)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" has INT96 timestamps, which not every engine reads as the %s "
                       "of %s; " LM_WRITE_MICROSECONDS,
                       column->path, wanted, where);
    if (is_nanoseconds(column->type) && !is_nanoseconds(field->type))
        return lm_fail(
            err, LM_INVALID,
            "column \"%s\" has nanosecond timestamps but is %s in %s; " LM_WRITE_MICROSECONDS,
            column->path, wanted, where);
    return lm_fail(err, LM_INVALID,
                   "column \"%s\" is %s but is %s in %s, and Iceberg allows no such change; cast "
                   "it to %s, or give it a new name",
                   column->path, found, wanted, where, wanted);
}

static enum lm_code promote(struct lm_schema_plan *plan, struct lm_field *field, const char *path,
                            struct lm_type type, struct lm_error *err)
{
    const struct lm_table *table = plan->request->table;
    g_autofree char *from = lm_type_name(field->type);
    g_autofree char *to = lm_type_name(type);
    field->type = type;
    if (!table)
        return LM_OK;
    for (size_t i = 0; i < table->metadata->spec->count; i++)
        if (table->metadata->spec->fields[i].source_id == field->id)
            return lm_fail(err, LM_INVALID,
                           "column \"%s\" is %s but the table is partitioned by it as %s; cast it, "
                           "or widen it with an engine's ALTER TABLE first",
                           path, to, from);
    g_autofree char *change = g_strdup_printf("widens column \"%s\" from %s to %s", path, from, to);
    return allow_change(plan, change, err);
}

static enum lm_code match_id(struct lm_schema_plan *plan, struct lm_field *field,
                             const struct lm_column *column, struct lm_error *err)
{
    if (!column->node->has_id || column->node->id == field->id)
        return LM_OK;
    if (field->id != LM_NO_FIELD_ID)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\" has field id %d but the table's is %d, and engines go by "
                       "ids; write the file without field ids, or with the table's",
                       column->path, column->node->id, field->id);
    LM_TRY(check_new_id(plan, column, err));
    field->id = column->node->id;
    return LM_OK;
}

static enum lm_code merge_children(struct lm_schema_plan *plan, struct lm_field *parent,
                                   const struct lm_column *group, struct lm_error *err)
{
    bool must_be_alike = !plan->request->table && !plan->request->evolve;
    g_autoptr(GHashTable) fields = g_hash_table_new(g_str_hash, g_str_equal);
    for (size_t i = 0; i < parent->children->len; i++) {
        struct lm_field *field = parent->children->pdata[i];
        g_hash_table_insert(fields, field->name, field);
        if (must_be_alike && !lm_column_child(group, field->name))
            return refuse_uneven("lacks", field->name, err);
    }
    for (size_t i = 0; i < group->children->len; i++) {
        const struct lm_column *column = group->children->pdata[i];
        struct lm_field *field = g_hash_table_lookup(fields, column->name);
        if (!field) {
            LM_TRY(add_new_column(plan, parent, column, err));
            continue;
        }
        LM_TRY(match_id(plan, field, column, err));
        if (!fits(column, field->type))
            LM_TRY(widens(field->type, column->type)
                       ? promote(plan, field, column->path, column->type, err)
                       : refuse_type(plan, field, column, err));
        if (column->children->len > 0)
            LM_TRY(merge_children(plan, field, column, err));
    }
    return LM_OK;
}

enum lm_code lm_schema_plan_add_file(struct lm_schema_plan *plan,
                                     const struct lm_parquet_file *file, struct lm_error *err)
{
    LM_TRY(merge_children(plan, plan->schema->root, file->root, err));
    plan->files_seen++;
    return LM_OK;
}

bool lm_schema_plan_try_file(struct lm_schema_plan *plan, const struct lm_parquet_file *file)
{
    struct lm_schema *before = lm_schema_copy(plan->schema);
    guint changes = plan->changes->len;
    struct lm_error ignored;
    bool fitted = lm_schema_plan_add_file(plan, file, &ignored) == LM_OK;
    lm_schema_free(fitted ? before : plan->schema);
    if (fitted)
        return true;
    plan->schema = before;
    g_ptr_array_set_size(plan->changes, (gint)changes);
    g_hash_table_remove_all(plan->spellings);
    return false;
}

/* Below format v3 there are no nanoseconds, and a value that needs them is refused later. */
static struct lm_type storable_type(const struct lm_schema_plan *plan, struct lm_type type)
{
    const struct lm_table *table = plan->request->table;
    if (is_nanoseconds(type) && (!table || table->metadata->format_version < 3))
        type.kind = type.kind == LM_TYPE_TIMESTAMP_NS ? LM_TYPE_TIMESTAMP : LM_TYPE_TIMESTAMPTZ;
    return type;
}

static enum lm_code add_converted(struct lm_schema_plan *plan, struct lm_field *parent,
                                  const struct lm_field *column, const char *path,
                                  struct lm_field **field, struct lm_error *err)
{
    if (!*column->name)
        return lm_fail(err, LM_INVALID, "a column has an empty name; name it or drop it");
    bool is_key = parent->type.kind == LM_TYPE_MAP && parent->children->len == 0;
    *field = lm_field_new(LM_NO_FIELD_ID, column->name, is_key, storable_type(plan, column->type));
    LM_TRY(attach(plan, parent, *field, err));
    /* A new column's own children are not changes of their own. */
    if (!plan->request->table || parent->id == LM_NO_FIELD_ID)
        return LM_OK;
    g_autofree char *change = g_strdup_printf("adds column \"%s\"", path);
    return allow_change(plan, change, err);
}

static enum lm_code merge_converted(struct lm_schema_plan *plan, struct lm_field *parent,
                                    const struct lm_field *group, const char *prefix,
                                    struct lm_error *err)
{
    const struct lm_table *table = plan->request->table;
    for (guint i = 0; i < group->children->len; i++) {
        const struct lm_field *column = lm_field_at(group, i);
        g_autofree char *path = g_strconcat(prefix, *prefix ? "." : "", column->name, NULL);
        LM_TRY(lm_check_readable(column, path, err));
        struct lm_type type = storable_type(plan, column->type);
        struct lm_field *field = lm_match_column(parent, column->name, i);
        if (!field)
            LM_TRY(add_converted(plan, parent, column, path, &field, err));
        else if (field->id == LM_NO_FIELD_ID && field->type.kind == LM_TYPE_OTHER)
            field->type = type;
        else if ((!table || plan->request->evolve) && !lm_type_equal(field->type, type) &&
                 widens(field->type, type))
            LM_TRY(promote(plan, field, path, type, err));
        if (field->type.kind == type.kind)
            LM_TRY(merge_converted(plan, field, column, path, err));
    }
    return LM_OK;
}

enum lm_code lm_schema_plan_add_converted(struct lm_schema_plan *plan,
                                          const struct lm_field *columns, struct lm_error *err)
{
    return merge_converted(plan, plan->schema->root, columns, "", err);
}

static void type_nulls(struct lm_field *parent, const struct lm_contract *contract)
{
    for (guint i = 0; i < parent->children->len; i++) {
        struct lm_field *field = lm_field_at(parent, i);
        if (field->id == LM_NO_FIELD_ID && field->type.kind == LM_TYPE_OTHER)
            field->type = lm_directory_column_type(contract, field->name);
        type_nulls(field, NULL);
    }
}

void lm_schema_plan_type_nulls(struct lm_schema_plan *plan, const struct lm_contract *contract)
{
    type_nulls(plan->schema->root, contract);
}

enum lm_code lm_schema_plan_add_column(struct lm_schema_plan *plan, const char *name,
                                       struct lm_type type, struct lm_error *err)
{
    return attach(plan, plan->schema->root, lm_field_new(LM_NO_FIELD_ID, name, false, type), err);
}

/* In the order in which catalogs number a new table, so that they leave the ids as they are. */
static bool number_fields(struct lm_field *parent, int *last_id)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        struct lm_field *field = parent->children->pdata[i];
        if (field->id == LM_NO_FIELD_ID && *last_id >= HIGHEST_FIELD_ID)
            return false;
        if (field->id == LM_NO_FIELD_ID)
            field->id = ++*last_id;
    }
    for (size_t i = 0; i < parent->children->len; i++)
        if (!number_fields(parent->children->pdata[i], last_id))
            return false;
    return true;
}

enum lm_code lm_schema_plan_finish(struct lm_schema_plan *plan, struct lm_error *err)
{
    const struct lm_metadata *metadata =
        plan->request->table ? plan->request->table->metadata : NULL;
    if (metadata && plan->changes->len == 0)
        return LM_OK;
    int last_id = MAX(lm_schema_highest_id(plan->schema), metadata ? metadata->last_column_id : 0);
    if (!number_fields(plan->schema->root, &last_id))
        return lm_fail(err, LM_INVALID, "no field id is left for a new column; use smaller ids");
    for (size_t i = 0; metadata && i < metadata->schemas->len; i++) {
        const struct lm_schema *other = metadata->schemas->pdata[i];
        if (other->id == INT32_MAX)
            return lm_fail(err, LM_UNSUPPORTED, "the table has used up its schema ids");
        plan->schema->id = MAX(plan->schema->id, other->id + 1);
    }
    return LM_OK;
}
