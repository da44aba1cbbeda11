/* rewrite_rows FILE DIRECTORY MEMORY [TERMS [PROPERTY=VALUE...]]: writes the rows of a Parquet file
 * as a table's data files, partitioned by TERMS, and prints a line of JSON about each. Columns that
 * have no field id are given one. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "lakemount/base/file.h"
#include "lakemount/base/properties.h"
#include "lakemount/base/text.h"
#include "lakemount/format/parquet/reader.h"
#include "lakemount/iceberg/datafile/partition_terms.h"
#include "lakemount/rows/write/data_writer.h"

static void number_fields(struct lm_field *parent, int *last_id)
{
    for (size_t i = 0; i < parent->children->len; i++) {
        struct lm_field *child = lm_field_at(parent, i);
        if (child->id == LM_NO_FIELD_ID)
            child->id = ++*last_id;
        number_fields(child, last_id);
    }
}

static enum lm_code copy_batches(struct lm_batch_reader *reader, struct lm_data_writer *writer,
                                 struct lm_error *err)
{
    for (;;) {
        LM_SCOPED struct lm_vector *batch = NULL;
        LM_TRY(reader->next(reader, &batch, err));
        if (!batch)
            return LM_OK;
        LM_TRY(lm_data_writer_add(writer, batch, err));
    }
}

static void set_value(cJSON *object, const char *key, struct lm_type type,
                      const struct lm_value *value)
{
    g_autofree char *text = lm_value_text(type, value);
    lm_json_set_string(object, key, text);
}

static void print_file(const struct lm_spec *spec, const struct lm_new_file *file)
{
    g_autoptr(cJSON) line = cJSON_CreateObject();
    lm_json_set_string(line, "name", file->location);
    lm_json_set_int(line, "size", file->size);
    lm_json_set_int(line, "rows", file->records);
    cJSON *partition = lm_json_set(line, "partition", cJSON_CreateObject());
    for (size_t i = 0; i < file->partition_count; i++)
        set_value(partition, spec->fields[i].name, spec->fields[i].result_type,
                  &file->partition[i]);
    cJSON *columns = lm_json_set(line, "columns", cJSON_CreateArray());
    g_autofree struct lm_file_metrics *stored = NULL;
    struct lm_error err;
    if (lm_new_file_metrics(file, &stored, &err) != LM_OK)
        g_error("%s", err.text);
    for (size_t i = 0; i < stored->column_count; i++) {
        const struct lm_column_metrics *metrics = &stored->columns[i];
        cJSON *column = lm_json_append_object(columns);
        lm_json_set_int(column, "nulls", metrics->nulls);
        lm_json_set_int(column, "nans", metrics->nans);
        set_value(column, "lower", metrics->type, &metrics->lower);
        set_value(column, "upper", metrics->type, &metrics->upper);
    }
    g_autofree char *text = lm_json_print(line, false);
    puts(text);
}

static enum lm_code write_files(struct lm_data_file *file,
                                const struct lm_data_writer_options *options, struct lm_error *err)
{
    g_autoptr(lm_data_writer) writer = NULL;
    LM_TRY(lm_data_writer_new(options, &writer, err));
    for (size_t group = 0; group < file->group_count; group++) {
        struct lm_batch_reader *reader = NULL;
        LM_TRY(file->read_group(file, group, file->root, &reader, err));
        enum lm_code code = copy_batches(reader, writer, err);
        reader->free(reader);
        LM_TRY(code);
    }
    g_autoptr(GArray) files = NULL;
    LM_TRY(lm_data_writer_finish(writer, &files, err));
    for (size_t i = 0; i < files->len; i++)
        print_file(options->spec, &g_array_index(files, struct lm_new_file, i));
    return LM_OK;
}

static enum lm_code rewrite(const char *path, const char *terms_text,
                            struct lm_data_writer_options options, struct lm_error *err)
{
    LM_SCOPED_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) != 0)
        return lm_fail_errno(err, errno, "can't open it");
    LM_SCOPED struct lm_data_file *file = NULL;
    LM_TRY(lm_parquet_open(lm_descriptor_source(&fd), (uint64_t)status.st_size, &file, err));
    g_autoptr(lm_field) columns = lm_field_copy(file->root);
    number_fields(columns, &(int){0});
    g_autoptr(GPtrArray) terms = NULL;
    struct lm_spec *spec = NULL;
    LM_TRY(lm_partition_terms_parse(terms_text, &terms, err));
    LM_TRY(lm_partition_terms_bind(terms, &(struct lm_schema){.root = columns}, &spec, err));
    options.columns = columns;
    options.spec = spec;
    enum lm_code code = write_files(file, &options, err);
    lm_spec_free(spec);
    return code;
}

int main(int argc, char **argv)
{
    uint64_t memory = 0;
    if (argc < 4 || !lm_parse_size(argv[3], &memory)) {
        fputs("usage: rewrite_rows FILE DIRECTORY MEMORY [TERMS [PROPERTY=VALUE...]]\n", stderr);
        return 2;
    }
    g_autoptr(GHashTable) properties = lm_properties_new();
    for (int i = 5; i < argc; i++) {
        g_auto(GStrv) halves = g_strsplit(argv[i], "=", 2);
        lm_properties_set(properties, halves[0], halves[1]);
    }
    struct lm_budget budget = {.limit = (int64_t)memory};
    struct lm_data_writer_options options = {
        .properties = properties, .budget = &budget, .directory = argv[2], .prefix = "rows"};
    struct lm_error err;
    if (rewrite(argv[1], argc > 4 ? argv[4] : "", options, &err) == LM_OK)
        return 0;
    fprintf(stderr, "%s\n", err.text);
    return 1;
}
