/* TSV has two forms: PostgreSQL's, with backslash escapes, and that of spreadsheets and pandas,
 * with CSV's quotes. The first chunk of a file that tells them apart decides. */
#include "input/file.h"

enum form {
    UNDECIDED,
    ESCAPED,
    QUOTED
};

static bool ends_cell(char character)
{
    return character == '\t' || character == '\n' || character == '\r';
}

/* is_plain is whether PostgreSQL could have saved the text as it is. */
static enum form form_by_backslashes(struct lm_text_cursor text, bool is_plain)
{
    enum form form = UNDECIDED;
    for (const char *at = text.at; (at = memchr(at, '\\', (size_t)(text.end - at))); at += 2) {
        if (at[1] == 'N' && (at == text.at || ends_cell(at[-1])) && ends_cell(at[2]))
            return ESCAPED;
        if (!at[1] || (!strchr("\\btnvfr", at[1]) && strncmp(at + 1, "000", 3) != 0))
            return QUOTED;
        form = is_plain ? ESCAPED : QUOTED;
    }
    return form;
}

/* Whether the text splits as CSV with tabs, up to a cell that needed its quotes. */
static bool shows_quoting(struct lm_text_cursor text)
{
    const struct lm_csv_syntax syntax = {.delimiter = '\t', .quote = '"'};
    g_auto(lm_text_tokens) cells = {0};
    struct lm_error ignored;
    if (!memchr(text.at, '"', (size_t)(text.end - text.at)))
        return false;
    while (text.at < text.end && lm_csv_split(&syntax, &text, &cells, &ignored) == LM_OK)
        for (size_t i = 0; i < cells.count; i++)
            if (strpbrk(cells.items[i].text, "\"\t\n") &&
                strspn(cells.items[i].text, "\"") < cells.items[i].length)
                return true;
    return false;
}

static enum form form_of(struct lm_text_cursor text, bool is_plain)
{
    is_plain &=
        !memchr(text.at, '\r', (size_t)(text.end - text.at)) && (text.line > 1 || *text.at != '"');
    return form_by_backslashes(text, is_plain)
               ?: !is_plain || shows_quoting(text) ? QUOTED
                                                   : UNDECIDED;
}

enum lm_code lm_input_tsv_has_escapes(const struct lm_input_file *file, bool *has_escapes,
                                      struct lm_error *err)
{
    const struct lm_input_options *options = file->request.options;
    const struct lm_record_rules lines = {.max_records = SIZE_MAX,
                                          .max_record_bytes = file->rules.max_record_bytes};
    g_autoptr(lm_text_reader) reader = NULL;
    g_autoptr(GString) buffer = g_string_new(NULL);
    LM_TRY(lm_text_reader_open(file->request.source,
                               options->contract ? options->contract->encoding : NULL, true,
                               &reader, err));
    enum form form = UNDECIDED;
    do {
        struct lm_text_cursor text;
        LM_TRY(lm_text_reader_next(reader, &lines, buffer, &text, err));
        form = form_of(text, file->is_plain);
    } while (form == UNDECIDED && buffer->len > 0);
    /* With no sign of either, a file for a table that exists may well be that table's own view. */
    *has_escapes = form == UNDECIDED ? options->table && !options->is_new_table : form == ESCAPED;
    return LM_OK;
}
