/* The input is a CSV, TSV or JSON Lines file. It is read with the types that it suggests, and into
 * a table that has every kind. Rows that were read must come back the same from their own text. */
#include <stdlib.h>

#include "lakemount/input/input.h"
#include "lakemount/rows/text.h"

struct output {
    struct lm_text_options options;
    GString *text;
};

static enum lm_code print_rows(void *context, const struct lm_vector *batch,
                               struct lm_error *err G_GNUC_UNUSED)
{
    struct output *output = context;
    for (size_t row = 0; row < batch->length; row++)
        lm_text_append_row(&output->options, batch, row, output->text);
    return LM_OK;
}

static GString *convert(const struct lm_input_options *options, const char *path,
                        struct lm_bytes bytes, const struct lm_field *columns)
{
    g_autoptr(GString) text = g_string_new(NULL);
    struct output output = {{LM_TEXT_JSONL, columns, false}, text};
    struct lm_error err;
    return lm_input_read(options, path, lm_memory_source(&bytes), columns, NULL,
                         (struct lm_batch_sink){print_rows, &output}, &err) == LM_OK
               ? g_steal_pointer(&text)
               : NULL;
}

static void convert_twice(const struct lm_input_options *options, const char *path,
                          struct lm_bytes bytes, const struct lm_field *columns)
{
    g_autoptr(GString) first = convert(options, path, bytes, columns);
    if (!first)
        return;
    g_autoptr(GString) second =
        convert(options, "again.jsonl", (struct lm_bytes){first->str, first->len}, columns);
    if (!second || !g_string_equal(first, second))
        abort();
}

static struct lm_field *add(struct lm_field *parent, const char *name, struct lm_type type)
{
    struct lm_field *field = lm_field_new(1, name, false, type);
    g_ptr_array_add(parent->children, field);
    return field;
}

/* Its columns are named a, b, c and so on, in the order of lm_type_kind. */
static struct lm_field *every_kind(void)
{
    struct lm_field *root = lm_field_new(0, "", true, (struct lm_type){.kind = LM_TYPE_STRUCT});
    for (enum lm_type_kind kind = 0; kind < LM_TYPE_OTHER; kind++) {
        struct lm_type type = {kind, kind == LM_TYPE_FIXED ? 2 : 30,
                               kind == LM_TYPE_DECIMAL ? 4 : 0};
        struct lm_field *field = add(root, (char[]){(char)('a' + kind), '\0'}, type);
        if (lm_type_is_nested(type))
            add(field, "key", lm_type_parse("double"));
        if (kind == LM_TYPE_MAP || kind == LM_TYPE_STRUCT)
            add(field, "value", lm_type_parse("string"));
    }
    return root;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const paths[] = {"a.csv", "a.tsv", "a.jsonl"};
    struct lm_bytes bytes = {data, size};
    g_autoptr(lm_field) table = every_kind();
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
        convert_twice(&(struct lm_input_options){.table = table, .notes = notes}, paths[i], bytes,
                      table);
        struct lm_input_options options = {.notes = notes};
        g_autoptr(lm_inference) inference = lm_inference_new(&options);
        struct lm_error err;
        if (lm_inference_add_file(inference, paths[i], lm_memory_source(&bytes), &err) != LM_OK)
            continue;
        g_autoptr(lm_field) columns = lm_inference_columns(inference);
        convert_twice(&options, paths[i], bytes, columns);
    }
    return 0;
}
