/* Random rows of random schemas, written as each text view, must read back as the same rows.
 * LAKEMOUNT_TEXT_SEEDS sets how many are tried. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "lakemount/base/text.h"
#include "lakemount/input/input.h"
#include "lakemount/rows/text.h"
#include "lakemount/value/number.h"

static int below(GRand *random, int limit)
{
    return g_rand_int_range(random, 0, limit);
}

static void add_random_field(GRand *random, struct lm_field *parent, const char *name, int depth)
{
    struct lm_type type = {.kind = below(random, depth < 3 ? LM_TYPE_OTHER : LM_TYPE_STRUCT)};
    if (below(random, 4) == 0)
        type.kind = LM_TYPE_STRING;
    if (type.kind == LM_TYPE_FIXED || type.kind == LM_TYPE_DECIMAL)
        type.precision = 1 + below(random, LM_MAX_PRECISION);
    if (type.kind == LM_TYPE_DECIMAL)
        type.scale = below(random, type.precision + 1);
    struct lm_field *field = lm_field_new(1, name, strcmp(name, "key") == 0, type);
    g_ptr_array_add(parent->children, field);
    if (type.kind == LM_TYPE_MAP || type.kind == LM_TYPE_STRUCT)
        add_random_field(random, field, type.kind == LM_TYPE_MAP ? "key" : "a \"b\"", depth + 1);
    if (lm_type_is_nested(type))
        add_random_field(random, field, "value", depth + 1);
}

static void append_random_bytes(GRand *random, struct lm_vector *vector)
{
    static const char *const pieces[] = {"a",  "é", "😀", ",",    "\"", "\n", "\r", "\t",
                                         "\\", ".", "N", "null", " ",  ";",  "",   "\x1a"};
    struct lm_type type = vector->type;
    g_autoptr(GString) bytes = g_string_new(NULL);
    int count = type.kind == LM_TYPE_UUID ? LM_UUID_BYTES : type.precision ?: below(random, 5);
    for (int i = 0; i < count; i++) {
        const char *piece = pieces[below(random, G_N_ELEMENTS(pieces))];
        if (type.kind == LM_TYPE_STRING)
            g_string_append_len(bytes, piece, MAX((gssize)strlen(piece), 1));
        else
            g_string_append_c(bytes, (char)below(random, 256));
    }
    lm_vector_append_bytes(vector, bytes->str, bytes->len);
}

static void append_random_scalar(GRand *random, struct lm_vector *vector)
{
    union {
        int64_t integer;
        double wide;
        float narrow;
    } bits = {(int64_t)((uint64_t)g_rand_int(random) << 32 | g_rand_int(random))};
    int64_t integer = bits.integer >> below(random, 64);
    enum lm_type_kind kind = vector->type.kind;
    __int128 limit = (__int128)lm_powers_of_ten[vector->type.precision / 2] *
                     lm_powers_of_ten[(vector->type.precision + 1) / 2];
    double tidy = (double)(integer % 100000000) / 1000;
    if (kind == LM_TYPE_DECIMAL)
        lm_vector_append_decimal(vector, (__int128)integer * (bits.integer >> 1) % limit);
    else if (kind == LM_TYPE_FLOAT)
        lm_vector_append_real(vector, below(random, 2) ? bits.narrow : (float)tidy);
    else if (kind == LM_TYPE_DOUBLE)
        lm_vector_append_real(vector, below(random, 2) ? bits.wide : tidy / (1 + below(random, 3)));
    else if (kind == LM_TYPE_BOOLEAN || kind == LM_TYPE_TIME)
        lm_vector_append_integer(vector,
                                 (uint64_t)integer % (kind == LM_TYPE_TIME ? 86400000000 : 2));
    else
        lm_vector_append_integer(
            vector, kind == LM_TYPE_INT || kind == LM_TYPE_DATE ? (int32_t)integer : integer);
}

static void append_random(GRand *random, const struct lm_field *field, struct lm_vector *vector)
{
    enum lm_type_kind kind = field->type.kind;
    if (!field->required && below(random, 5) == 0) {
        lm_vector_append_null(vector);
    } else if (lm_type_is_nested(field->type)) {
        /* A map has at most one entry, so that no key repeats. */
        int count = kind == LM_TYPE_STRUCT ? 1 : below(random, kind == LM_TYPE_MAP ? 2 : 4);
        for (; count > 0; count--)
            for (size_t i = 0; i < vector->child_count; i++)
                append_random(random, lm_field_at(field, i), vector->children[i]);
        lm_vector_append_nested(vector);
    } else {
        (lm_type_has_bytes(field->type) ? append_random_bytes : append_random_scalar)(random,
                                                                                      vector);
    }
}

static enum lm_code append_keys(void *keys, const struct lm_vector *batch,
                                struct lm_error *err G_GNUC_UNUSED)
{
    for (size_t row = 0; row < batch->length; row++)
        lm_vector_append_key(batch, row, keys);
    return LM_OK;
}

static void read_back(int seed, enum lm_text_format format, const struct lm_field *root,
                      const struct lm_vector *rows)
{
    struct lm_text_options view = {format, root, false};
    g_autoptr(GString) text = g_string_new(NULL);
    lm_text_append_header(&view, text);
    for (size_t row = 0; row < rows->length; row++)
        lm_text_append_row(&view, rows, row, text);
    g_autoptr(GString) written = g_string_new(NULL);
    g_autoptr(GString) read = g_string_new(NULL);
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    g_autofree char *path = g_strconcat("data", lm_text_format_extension(format), NULL);
    struct lm_error err = {.text = "the rows differ"};
    append_keys(written, rows, &err);
    if (lm_input_read(&(struct lm_input_options){.table = root, .notes = notes}, path,
                      lm_memory_source(&(struct lm_bytes){text->str, text->len}), root, NULL,
                      (struct lm_batch_sink){append_keys, read}, &err) != LM_OK ||
        !g_string_equal(written, read))
        fail_msg("seed %d, %s: %s\n%.1000s", seed, path, err.text, text->str);
}

static void each_view_reads_back(void **state G_GNUC_UNUSED)
{
    static const char *const names[] = {"id", "Unit, price", " é", "a\\b", "ID", "x\ny"};
    int64_t seeds = 500;
    lm_parse_int64(g_getenv("LAKEMOUNT_TEXT_SEEDS"), &seeds);
    for (int seed = 0; seed < seeds; seed++) {
        g_autoptr(GRand) random = g_rand_new_with_seed((guint32)seed);
        g_autoptr(lm_field) root =
            lm_field_new(0, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
        for (int i = 0, count = 1 + below(random, G_N_ELEMENTS(names)); i < count; i++)
            add_random_field(random, root, names[i], 0);
        LM_SCOPED struct lm_vector *rows = lm_vector_for_field(root, 1);
        for (int count = below(random, 30); count > 0; count--)
            append_random(random, root, rows);
        for (enum lm_text_format format = 0; format < LM_TEXT_EXCEL; format++)
            read_back(seed, format, root, rows);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_view_reads_back)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
