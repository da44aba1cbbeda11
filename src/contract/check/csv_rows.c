#include "contract/check/csv_rows.h"

#include <string.h>

/* The number of cells up to the last that is not blank. */
static size_t filled_width(const struct lm_csv_record *record)
{
    size_t width = record->count;
    while (width > 0 && lm_csv_is_blank(record->cells[width - 1]))
        width--;
    return width;
}

static enum lm_code next_record(struct lm_csv_rows *rows, const struct lm_csv_record **record,
                                struct lm_error *err)
{
    const char *comment = rows->contract->dialect.comment_prefix;
    for (;;) {
        struct lm_text_line line;
        LM_TRY(lm_text_reader_next(rows->lines, &line, err));
        if (line.text && !lm_csv_is_within_record(rows->csv) &&
            (line.number < rows->layout.first_line ||
             (comment && g_str_has_prefix(line.text, comment))))
            continue;
        LM_TRY(lm_csv_feed(rows->csv, &line, record, err));
        if (!line.text || (*record && filled_width(*record) > 0))
            return LM_OK;
    }
}

static enum lm_code read_header(struct lm_csv_rows *rows, struct lm_error *err)
{
    const struct lm_contract *contract = rows->contract;
    const struct lm_csv_record *record = NULL;
    if (contract->dialect.has_header)
        LM_TRY(next_record(rows, &record, err));
    size_t width = record ? filled_width(record) : contract->field_count;
    for (size_t i = 0; i < width; i++)
        g_ptr_array_add(rows->header, g_strdup(record ? lm_csv_trim(record->cells[i])
                                                      : contract->fields[i].name));
    return LM_OK;
}

static enum lm_code find_columns(struct lm_csv_rows *rows, struct lm_error *err)
{
    const struct lm_contract *contract = rows->contract;
    g_autoptr(lm_header_index) index = lm_header_index_new(contract);
    const struct lm_contract_field *previous = NULL;
    for (size_t i = 0; i < contract->field_count; i++)
        rows->columns[i] = LM_NO_COLUMN;
    for (size_t i = 0; i < rows->header->len; i++) {
        const struct lm_contract_field *field = lm_header_index_find(index, rows->header->pdata[i]);
        if (!field) {
            g_ptr_array_add(rows->other_columns, rows->header->pdata[i]);
            continue;
        }
        size_t *column = &rows->columns[field - contract->fields];
        if (*column != LM_NO_COLUMN)
            return lm_fail(err, LM_INVALID,
                           "columns %zu and %zu of the header are both \"%s\"; rename one",
                           *column + 1, i + 1, field->name);
        if (contract->fixes_column_order && previous && field < previous)
            return lm_fail(err, LM_INVALID,
                           "column \"%s\" comes after \"%s\", but the contract's fieldsMatch is "
                           "exact; reorder the columns",
                           field->name, previous->name);
        *column = i;
        previous = field;
    }
    return LM_OK;
}

enum lm_code lm_csv_rows_open(const struct lm_contract *contract, struct lm_byte_source source,
                              struct lm_csv_rows **rows, struct lm_error *err)
{
    g_autoptr(lm_csv_rows) opened = g_new0(struct lm_csv_rows, 1);
    opened->contract = contract;
    opened->header = g_ptr_array_new_with_free_func(g_free);
    opened->other_columns = g_ptr_array_new();
    opened->columns = g_new0(size_t, contract->field_count);
    g_autoptr(lm_text_reader) preview = NULL;
    LM_TRY(lm_text_reader_open(source, contract->encoding, &preview, err));
    LM_TRY(lm_csv_find_layout(contract, preview, &opened->layout, err));
    LM_TRY(lm_text_reader_open(source, contract->encoding, &opened->lines, err));
    opened->csv = lm_csv_new(opened->layout.syntax);
    LM_TRY(read_header(opened, err));
    LM_TRY(find_columns(opened, err));
    *rows = g_steal_pointer(&opened);
    return LM_OK;
}

void lm_csv_rows_free(struct lm_csv_rows *rows)
{
    if (!rows)
        return;
    lm_text_reader_free(rows->lines);
    lm_csv_free(rows->csv);
    g_ptr_array_unref(rows->header);
    g_ptr_array_unref(rows->other_columns);
    g_free(rows->columns);
    g_free(rows);
}

static bool repeats_header(const struct lm_csv_rows *rows, const struct lm_csv_record *row)
{
    for (size_t i = 0; i < rows->header->len; i++)
        if (strcmp(row->cells[i], rows->header->pdata[i]) != 0)
            return false;
    return rows->header->len > 1;
}

enum lm_code lm_csv_rows_next(struct lm_csv_rows *rows, const struct lm_csv_record **row,
                              struct lm_error *err)
{
    LM_TRY(next_record(rows, row, err));
    const struct lm_csv_record *record = *row;
    size_t width = rows->header->len;
    if (!record)
        return LM_OK;
    if (record->count < width || filled_width(record) > width)
        return lm_fail(err, LM_INVALID,
                       "line %" G_GINT64_FORMAT
                       " has %zu cell%s where %zu are expected, and starts \"%.40s\"; %s",
                       record->line, record->count, record->count == 1 ? "" : "s", width,
                       record->cells[0],
                       record->count < width
                           ? "complete it or remove it, or copy the file again if it was cut short"
                           : "put quotes round a value that holds the delimiter");
    if (repeats_header(rows, record))
        return lm_fail(err, LM_INVALID, "line %" G_GINT64_FORMAT " repeats the header; remove it",
                       record->line);
    return LM_OK;
}
