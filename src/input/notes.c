#include "input/notes.h"

#include <inttypes.h>

#include "lakemount/base/notes.h"

static void note_layout(const struct lm_input_file *file, GPtrArray *notes)
{
    const struct lm_contract *contract = file->request.options->contract;
    bool is_stored = file->request.is_stored;
    char delimiter = file->syntax.delimiter;
    const char *encoding = lm_text_reader_encoding(file->text);
    if (file->title_lines > 0)
        lm_note(notes, "%s: the text above the header on line %" PRId64,
                is_stored ? "not checked" : "skipped", file->header_line);
    if (file->syntax.trims && !file->dialect->skip_initial_space)
        lm_note(notes, "ignored the spaces round values, as the header has them too");
    /* Only the readers of a stored file need to know these. */
    if (is_stored && !contract->encoding && strcmp(encoding, "UTF-8") != 0)
        lm_note(notes, "read as %s, which the contract does not state", encoding);
    if (is_stored && !file->dialect->delimiter && delimiter != ',')
        lm_note(notes, "read with %s between cells, which the contract does not state",
                delimiter == '\t'  ? "tabs"
                : delimiter == ';' ? "semicolons"
                                   : "bars");
}

static void note_folded_names(const struct lm_input_file *file, const struct lm_input_column *root,
                              GPtrArray *notes)
{
    g_autoptr(GPtrArray) folded = g_ptr_array_new();
    const char *first = NULL;
    for (size_t i = 0; i < root->child_count; i++) {
        const struct lm_input_column *column = &root->children[i];
        if (column->cell == LM_NO_COLUMN ||
            strcmp(file->header->pdata[column->cell], column->path) == 0)
            continue;
        g_ptr_array_add(folded, file->header->pdata[column->cell]);
        first = first ?: column->path;
    }
    g_autofree char *listed = lm_names_in_brief(folded);
    if (first)
        lm_note(notes, "matched %s in the header to \"%s\"%s, ignoring case and spaces", listed,
                first, folded->len > 1 ? " and so on" : "");
}

static void note_finding(const struct lm_input_file *file, enum lm_input_finding kind,
                         const char *text)
{
    if (file->findings.count[kind] > 0)
        lm_note(file->request.options->notes, "%s (first on line %" PRId64 " of %s)", text,
                file->findings.first_line[kind], file->request.path);
}

static void note_rows(const struct lm_input_file *file, GPtrArray *notes)
{
    const struct lm_input_findings *found = &file->findings;
    int64_t empty = found->count[LM_FOUND_EMPTY_ROW];
    g_autofree char *text =
        g_strdup_printf(file->keeps_empty_rows
                            ? "kept %" PRId64 " row%s whose cells are all empty, as nulls; "
                              "\"skipBlankRows\": true in a contract's dialect drops them"
                            : "skipped %" PRId64 " row%s whose cells are all empty; "
                              "\"skipBlankRows\": false in a contract's dialect takes them as rows",
                        empty, empty == 1 ? "" : "s");
    if (!file->dialect->skip_blank_rows)
        note_finding(file, LM_FOUND_EMPTY_ROW, text);
    if (found->last_row_line == 0)
        lm_note(notes, "%s has no rows", file->request.path);
    else if (found->last_totals_line == found->last_row_line)
        lm_note(notes, "line %" PRId64 " of %s looks like a row of totals, and was taken as data",
                found->last_row_line, file->request.path);
}

void lm_input_add_notes(const struct lm_input_file *file, const struct lm_input_column *root,
                        char decimal_mark)
{
    GPtrArray *notes = file->request.options->notes;
    note_layout(file, notes);
    char delimiter = file->syntax.delimiter;
    if (decimal_mark == '?' && (file->request.is_stored ? delimiter == ';' : delimiter != ','))
        lm_note(notes, "read numbers such as 1.234 with a decimal point; if it marks thousands, "
                       "give the field a \"groupChar\"");
    if (decimal_mark == ',')
        lm_note(notes, "read with decimal commas, which the contract does not state");
    if (file->findings.count[LM_FOUND_THOUSANDS] > 0)
        lm_note(notes, "read numbers with marks of thousands, which no \"groupChar\" states");
    if (file->findings.count[LM_FOUND_NO_ZONE] > 0)
        lm_note(notes, "read times that have no zone as UTC");
    note_finding(file, LM_FOUND_SHORTENED,
                 "took numbers such as 1.23457E+15 as they stand, though a spreadsheet may have "
                 "cut their digits");
    note_folded_names(file, root, notes);
    note_rows(file, notes);
    /* A null that is written as we expect shows that the file has the form we took it for. */
    if (file->findings.count[LM_FOUND_NULL_MARK] > 0)
        return;
    note_finding(file, LM_FOUND_ESCAPE,
                 "read backslashes as the escapes of PostgreSQL's text format");
    note_finding(file, LM_FOUND_QUOTES_KEPT,
                 "kept quotes as part of values, as PostgreSQL's text format has it");
    note_finding(
        file, LM_FOUND_EMPTY_STRING,
        file->syntax.quote
            ? "read \"\" as the empty string; null is an empty cell with no quotes"
            : "read empty cells as empty strings, since null is \\N in PostgreSQL's text format");
}
