/* A CSV file's values against a contract. */
#include <string.h>

#include "contract/check/csv_rows.h"
#include "lakemount/base/text.h"
#include "lakemount/value/numeral.h"

enum {
    KEY_MEMORY_BYTES = 64 << 20
};

struct checked_file {
    const char *path;
    int64_t lines_before; /* in earlier files; a key's place is this plus its line */
};

struct lm_csv_check {
    const struct lm_contract *contract;
    GPtrArray *notes;
    struct lm_key_set *keys;
    GString *key;
    GArray *files;
    int64_t lines_seen;
    struct lm_cell *cells; /* this row's, for each field; text is NULL if it is missing */

    /* Of the file being checked. */
    struct lm_byte_source source;
    char decimal_mark; /* 0 until a number shows it */
    bool searched_for_mark;
};

struct lm_csv_check *lm_csv_check_new(const struct lm_contract *contract, int scratch_fd,
                                      GPtrArray *notes)
{
    struct lm_csv_check *check = g_new0(struct lm_csv_check, 1);
    check->contract = contract;
    check->notes = notes;
    check->keys = lm_key_set_new(scratch_fd, KEY_MEMORY_BYTES);
    check->key = g_string_new(NULL);
    check->files = g_array_new(false, false, sizeof(struct checked_file));
    check->cells = g_new0(struct lm_cell, contract->field_count);
    return check;
}

void lm_csv_check_free(struct lm_csv_check *check)
{
    if (!check)
        return;
    lm_key_set_free(check->keys);
    g_string_free(check->key, true);
    g_array_unref(check->files);
    g_free(check->cells);
    g_free(check);
}

static bool leaves_mark_open(const struct lm_contract_field *field)
{
    return (field->type == LM_CONTRACT_NUMBER || field->type == LM_CONTRACT_INTEGER) &&
           !field->decimal_char && !(field->group_char && strpbrk(field->group_char, ".,"));
}

static char mark_shown_by(enum lm_numeral_evidence evidence)
{
    return evidence == LM_NUMERAL_POINT ? '.' : evidence == LM_NUMERAL_COMMA ? ',' : 0;
}

/* "1,234" could be either, so reads ahead for a number that can't. */
static enum lm_code search_for_mark(struct lm_csv_check *check, struct lm_error *err)
{
    const struct lm_contract *contract = check->contract;
    g_autoptr(lm_csv_rows) rows = NULL;
    check->searched_for_mark = true;
    LM_TRY(lm_csv_rows_open(contract, check->source, &rows, err));
    while (!check->decimal_mark) {
        const struct lm_csv_record *row = NULL;
        /* The check proper will come to a bad row, and report it in its turn. */
        if (lm_csv_rows_next(rows, &row, err) != LM_OK)
            return err->code == LM_INVALID ? LM_OK : err->code;
        if (!row)
            break;
        for (size_t i = 0; i < contract->field_count && !check->decimal_mark; i++)
            if (rows->columns[i] != LM_NO_COLUMN && leaves_mark_open(&contract->fields[i]))
                check->decimal_mark = mark_shown_by(lm_numeral_evidence(
                    lm_csv_trim(row->cells[rows->columns[i]]), !contract->fields[i].bare_number));
    }
    return LM_OK;
}

/* One file has one decimal mark, unless the contract gives a field its own. */
static enum lm_code learn_mark(struct lm_csv_check *check, const struct lm_contract_field *field,
                               const char *text, struct lm_error *err)
{
    enum lm_numeral_evidence evidence = lm_numeral_evidence(text, !field->bare_number);
    char shown = mark_shown_by(evidence);
    if (shown && check->decimal_mark && shown != check->decimal_mark)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\": \"%s\" needs the decimal mark \"%c\", but other numbers in "
                       "the file have \"%c\"; use one, or give each field a \"decimalChar\"",
                       field->name, text, shown, check->decimal_mark);
    if (shown)
        check->decimal_mark = shown;
    if (evidence != LM_NUMERAL_AMBIGUOUS || check->decimal_mark)
        return LM_OK;
    if (!check->searched_for_mark)
        LM_TRY(search_for_mark(check, err));
    if (check->decimal_mark || !strchr(text, ','))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "column \"%s\": \"%s\" is ambiguous, as its comma may mark decimals or "
                   "thousands; give the field \"decimalChar\": \",\" or \"groupChar\": \",\"",
                   field->name, text);
}

static const char *likely_cause(const struct lm_contract_field *field, const char *text)
{
    struct lm_number number;
    if (text[0] == '#' && strpbrk(text, "!?/"))
        return " (it looks like a spreadsheet's error)";
    if (field->type == LM_CONTRACT_INTEGER && lm_number_parse(text, &number) &&
        lm_number_is_whole(&number))
        return " (it was written as a float; pandas needs the type Int64 for integers with gaps)";
    if (!strpbrk(text, G_CSET_DIGITS))
        return " (a row of totals must go; \"missingValues\" lists what stands for no value)";
    if (field->type == LM_CONTRACT_NUMBER && field->bare_number && !field->decimal_char)
        return " (\"bareNumber\": false allows a currency or percent sign)";
    return "";
}

static enum lm_code refuse_type(const struct lm_contract_field *field, const char *text,
                                struct lm_error *err)
{
    g_autofree char *expected = lm_cell_expectation(field);
    g_autofree char *fault = g_strconcat("is not ", expected, likely_cause(field, text), NULL);
    return lm_refuse_value(field->name, text, fault, err);
}

static enum lm_code check_cell(struct lm_csv_check *check, const struct lm_contract_field *field,
                               char *text, struct lm_cell *cell, struct lm_error *err)
{
    bool missing = lm_cell_is_missing(field, text);
    /* Spaces are part of a string, as its readers will find, but not of a number or date. */
    if (!missing && (field->type > LM_CONTRACT_STRING || lm_csv_is_blank(text))) {
        text = lm_csv_trim(text);
        missing = lm_cell_is_missing(field, text);
    }
    if (missing || lm_text_equal(text, check->contract->dialect.null_sequence)) {
        cell->text = NULL;
        return field->required
                   ? lm_refuse_value(field->name, text, "is missing, but a value is required", err)
                   : LM_OK;
    }
    if (leaves_mark_open(field))
        LM_TRY(learn_mark(check, field, text, err));
    if (!lm_cell_parse(field, text,
                       check->decimal_mark && leaves_mark_open(field) ? check->decimal_mark : '.',
                       cell))
        return refuse_type(field, text, err);
    g_autofree char *violation = lm_cell_violation(field, cell);
    return violation ? lm_refuse_value(field->name, text, violation, err) : LM_OK;
}

static enum lm_code refuse_duplicate(const struct lm_csv_check *check,
                                     const struct lm_contract_key *key, int64_t earlier,
                                     struct lm_error *err)
{
    const struct checked_file *file =
        &g_array_index(check->files, struct checked_file, check->files->len - 1);
    while (file->lines_before >= earlier)
        file--;
    g_autoptr(GString) values = g_string_new(NULL);
    for (size_t i = 0; i < key->count; i++)
        g_string_append_printf(values, "%s\"%.80s\"", i ? ", " : "",
                               check->cells[key->fields[i]].text);
    return lm_fail(err, LM_INVALID,
                   "%s: %s is a duplicate of line %" G_GINT64_FORMAT
                   " of %s; remove one of the rows",
                   key->label, values->str, earlier - file->lines_before, file->path);
}

static enum lm_code check_key(struct lm_csv_check *check, size_t index, int64_t line,
                              struct lm_error *err)
{
    const struct lm_contract_key *key = check->contract->keys->pdata[index];
    g_string_append_c(g_string_truncate(check->key, 0), (char)index);
    for (size_t i = 0; i < key->count; i++) {
        const struct lm_cell *cell = &check->cells[key->fields[i]];
        if (!cell->text)
            return LM_OK; /* as in SQL, no missing value equals another */
        lm_cell_append_key(cell, check->key);
    }
    uint32_t earlier = 0;
    LM_TRY(lm_key_set_add(check->keys, check->key,
                          (uint32_t)MIN(check->lines_seen + line, UINT32_MAX), &earlier, err));
    return earlier ? refuse_duplicate(check, key, earlier, err) : LM_OK;
}

static enum lm_code check_row(struct lm_csv_check *check, const struct lm_csv_rows *rows,
                              const struct lm_csv_record *row, struct lm_error *err)
{
    const struct lm_contract *contract = check->contract;
    for (size_t i = 0; i < contract->field_count; i++)
        if (rows->columns[i] != LM_NO_COLUMN)
            LM_TRY(check_cell(check, &contract->fields[i], row->cells[rows->columns[i]],
                              &check->cells[i], err));
    for (size_t i = 0; i < contract->keys->len; i++)
        LM_TRY(check_key(check, i, row->line, err));
    return LM_OK;
}

static enum lm_code check_header(struct lm_csv_check *check, const struct lm_csv_rows *rows,
                                 GPtrArray *directories, struct lm_error *err)
{
    const struct lm_contract *contract = check->contract;
    for (size_t i = 0; i < contract->field_count; i++) {
        if (rows->columns[i] != LM_NO_COLUMN ||
            lm_check_absent_field(contract, &contract->fields[i], directories, &check->cells[i],
                                  err) == LM_OK)
            continue;
        if (rows->other_columns->len == 0)
            return err->code;
        return lm_fail(err, LM_INVALID,
                       "%s (its header has \"%.100s\", which the contract does not)", err->text,
                       (char *)rows->other_columns->pdata[0]);
    }
    return lm_check_other_columns(contract, rows->other_columns, check->notes, err);
}

/* The bytes are stored as they are, so readers must be told what the contract does not say. */
static void note_undeclared(const struct lm_csv_check *check, const struct lm_csv_rows *rows)
{
    const struct lm_contract *contract = check->contract;
    char delimiter = rows->layout.syntax.delimiter;
    const char *encoding = lm_text_reader_encoding(rows->lines);
    if (rows->layout.title_lines > 0)
        lm_note(check->notes, "not checked: the text above the header on line %" G_GINT64_FORMAT,
                rows->layout.first_line);
    if (!contract->encoding && strcmp(encoding, "UTF-8") != 0)
        lm_note(check->notes, "read as %s, which the contract does not state", encoding);
    if (!contract->dialect.delimiter && delimiter != ',')
        lm_note(check->notes, "read with %s between cells, which the contract does not state",
                delimiter == '\t'  ? "tabs"
                : delimiter == ';' ? "semicolons"
                                   : "bars");
    /* Spreadsheets that write semicolons mostly write a point between thousands. */
    if (delimiter == ';' && check->searched_for_mark && !check->decimal_mark)
        lm_note(check->notes, "read numbers such as 1.234 with a decimal point; if it marks "
                              "thousands, give the field a \"groupChar\"");
    if (check->decimal_mark == ',')
        lm_note(check->notes, "read with decimal commas, which the contract does not state");
}

enum lm_code lm_csv_check_file(struct lm_csv_check *check, const char *path,
                               struct lm_byte_source source, struct lm_error *err)
{
    g_autoptr(GPtrArray) directories = NULL;
    g_autoptr(lm_csv_rows) rows = NULL;
    LM_TRY(lm_directory_values(path, &directories, err));
    LM_TRY(lm_csv_rows_open(check->contract, source, &rows, err));
    LM_TRY(check_header(check, rows, directories, err));
    check->source = source;
    check->decimal_mark = 0;
    check->searched_for_mark = false;
    struct checked_file file = {path, check->lines_seen};
    g_array_append_val(check->files, file);
    int64_t last_line = 0;
    for (;;) {
        const struct lm_csv_record *row = NULL;
        LM_TRY(lm_csv_rows_next(rows, &row, err));
        if (!row)
            break;
        last_line = row->line;
        if (check_row(check, rows, row, err) != LM_OK)
            return lm_error_wrap(err, "line %" G_GINT64_FORMAT, row->line);
    }
    if (last_line == 0)
        lm_note(check->notes, "%s has no rows", path);
    check->lines_seen += last_line;
    note_undeclared(check, rows);
    return LM_OK;
}
