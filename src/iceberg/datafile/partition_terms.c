/* A new table's partition spec, from partition= or from key=value directories. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/iceberg/datafile/parquet_file.h"
#include "lakemount/iceberg/datafile/partition_terms.h"

static const struct transform {
    const char *name;
    const char *plural; /* Spark's spelling */
    const char *suffix; /* of the partition field's name, as Iceberg's libraries give it */
    bool takes_number;
} transforms[] = {
    {"identity", NULL, "", false},        {"year", "years", "_year", false},
    {"month", "months", "_month", false}, {"day", "days", "_day", false},
    {"hour", "hours", "_hour", false},    {"bucket", NULL, "_bucket", true},
    {"truncate", NULL, "_trunc", true},   {"void", NULL, "_null", false},
};

static void term_free(void *pointer)
{
    struct lm_partition_term *term = pointer;
    g_free(term->column);
    g_free(term->transform);
    g_free(term->name);
    g_free(term);
}

static void add_term(GPtrArray *terms, const char *column, const struct transform *transform,
                     const char *number)
{
    struct lm_partition_term *term = g_new0(struct lm_partition_term, 1);
    term->column = g_strdup(column);
    term->transform =
        number ? g_strdup_printf("%s[%s]", transform->name, number) : g_strdup(transform->name);
    term->name = g_strconcat(column, transform->suffix, NULL);
    g_ptr_array_add(terms, term);
}

static const struct transform *find_transform(const char *name)
{
    g_autofree char *lower = g_ascii_strdown(name, -1);
    for (size_t i = 0; i < G_N_ELEMENTS(transforms); i++)
        if (strcmp(lower, transforms[i].name) == 0 || lm_text_equal(lower, transforms[i].plural))
            return &transforms[i];
    return NULL;
}

static bool is_count(const char *text)
{
    int64_t count = 0;
    return lm_parse_int64(text, &count) && count > 0 && count <= INT32_MAX;
}

/* Takes Spark's bucket(16, id), Trino's bucket(id, 16) and Iceberg's bucket[16](id). */
static bool parse_call(const char *text, GPtrArray *terms)
{
    g_auto(GStrv) pieces = g_strsplit_set(text, "()[],", -1);
    const char *words[3] = {0};
    size_t count = 0;
    for (char **piece = pieces; *piece; piece++) {
        if (!*g_strstrip(*piece))
            continue;
        if (count == G_N_ELEMENTS(words))
            return false;
        words[count++] = *piece;
    }
    const struct transform *transform = count > 0 ? find_transform(words[0]) : NULL;
    if (!transform || count != 2U + transform->takes_number || !g_str_has_suffix(text, ")"))
        return false;
    if (!transform->takes_number)
        add_term(terms, words[1], transform, NULL);
    else if (is_count(words[1]))
        add_term(terms, words[2], transform, words[1]);
    else if (is_count(words[2]))
        add_term(terms, words[1], transform, words[2]);
    else
        return false;
    return true;
}

static size_t term_length(const char *text)
{
    size_t length = 0;
    for (bool in_call = false; text[length] && (in_call || text[length] != ','); length++)
        if (text[length] == '(' || text[length] == ')')
            in_call = text[length] == '(';
    return length;
}

enum lm_code lm_partition_terms_parse(const char *text, GPtrArray **terms, struct lm_error *err)
{
    g_autoptr(GPtrArray) parsed = g_ptr_array_new_with_free_func(term_free);
    for (const char *at = text; *at; at += *at == ',') {
        size_t length = term_length(at);
        g_autofree char *term = g_strstrip(g_strndup(at, length));
        at += length;
        if (*term && !strchr(term, '('))
            add_term(parsed, term, &transforms[0], NULL);
        else if (!parse_call(term, parsed))
            return lm_fail(err, LM_INVALID,
                           "partition=: can't read \"%s\"; give a column, year(c), month(c), "
                           "day(c), hour(c), bucket(N,c) or truncate(N,c)",
                           term);
    }
    *terms = g_steal_pointer(&parsed);
    return LM_OK;
}

GPtrArray *lm_partition_terms_of(GPtrArray *directories)
{
    GPtrArray *terms = g_ptr_array_new_with_free_func(term_free);
    for (size_t i = 0; i < directories->len; i++) {
        const struct lm_directory_value *directory = directories->pdata[i];
        add_term(terms, directory->key, &transforms[0], NULL);
    }
    return terms;
}

/* A name with dots is first taken whole, then as a path through structs. */
static const struct lm_field *find_source(const struct lm_field *parent, const char *path)
{
    const struct lm_field *field = lm_field_child(parent, path);
    const char *dot = strchr(path, '.');
    if (field || !dot)
        return field;
    g_autofree char *first = g_strndup(path, (gsize)(dot - path));
    field = lm_field_child(parent, first);
    return field && field->type.kind == LM_TYPE_STRUCT ? find_source(field, dot + 1) : NULL;
}

static enum lm_code bind_term(const struct lm_partition_term *term, const struct lm_schema *schema,
                              struct lm_spec *spec, struct lm_error *err)
{
    const struct lm_field *source = find_source(schema->root, term->column);
    if (!source)
        return lm_fail(err, LM_INVALID,
                       "the files have no column \"%s\" to partition by; check its spelling",
                       term->column);
    if (strcmp(term->name, term->column) != 0 && lm_field_child(schema->root, term->name))
        return lm_fail(err, LM_INVALID,
                       "the partition field \"%s\" would have a column's name; rename the column",
                       term->name);
    return lm_spec_add(spec, source, term->name, term->transform, err);
}

enum lm_code lm_partition_terms_bind(GPtrArray *terms, const struct lm_schema *schema,
                                     struct lm_spec **spec, struct lm_error *err)
{
    struct lm_spec *bound = lm_spec_new(0);
    for (size_t i = 0; i < terms->len; i++) {
        if (bind_term(terms->pdata[i], schema, bound, err) != LM_OK) {
            lm_spec_free(bound);
            return err->code;
        }
    }
    *spec = bound;
    return LM_OK;
}

char *lm_spec_describe(const struct lm_spec *spec, const struct lm_schema *schema)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < spec->count; i++) {
        const struct lm_partition_field *field = &spec->fields[i];
        const struct lm_field *source = lm_schema_find(schema, field->source_id);
        const char *column = source ? source->name : field->name;
        const char *comma = text->len ? "," : "";
        if (field->transform == LM_IDENTITY)
            g_string_append_printf(text, "%s%s", comma, column);
        else if (field->transform != LM_VOID)
            g_string_append_printf(text, "%s%s(%s)", comma, field->transform_text, column);
    }
    return g_string_free(text, false);
}
