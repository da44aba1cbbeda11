#include "lakemount/format/csv/records.h"

#include <csv.h>
#include <string.h>

struct lm_csv {
    struct csv_parser parser;
    GString *text;    /* the record's cells, each with a NUL */
    GPtrArray *cells; /* into text, once the record is complete */
    struct lm_csv_record record;
    size_t bytes;
    bool within_record;
};

static int is_never_space(unsigned char character G_GNUC_UNUSED)
{
    return 0;
}

static int is_plain_space(unsigned char character)
{
    return character == ' ';
}

struct lm_csv *lm_csv_new(struct lm_csv_syntax syntax)
{
    struct lm_csv *csv = g_new0(struct lm_csv, 1);
    csv_init(&csv->parser, CSV_STRICT | CSV_REPALL_NL);
    csv_set_delim(&csv->parser, (unsigned char)syntax.delimiter);
    csv_set_quote(&csv->parser, (unsigned char)syntax.quote);
    csv_set_space_func(&csv->parser,
                       syntax.trims && syntax.delimiter != ' ' ? is_plain_space : is_never_space);
    csv_set_blk_size(&csv->parser, 32 << 10); /* it grows by this much at a time */
    csv->text = g_string_new(NULL);
    csv->cells = g_ptr_array_new();
    return csv;
}

void lm_csv_free(struct lm_csv *csv)
{
    if (!csv)
        return;
    csv_free(&csv->parser);
    g_string_free(csv->text, true);
    g_ptr_array_unref(csv->cells);
    g_free(csv);
}

static void end_cell(void *bytes, size_t length, void *context)
{
    struct lm_csv *csv = context;
    g_string_append_c(g_string_append_len(csv->text, bytes, (gssize)length), '\0');
    csv->record.count++;
}

static void end_record(int terminator G_GNUC_UNUSED, void *context)
{
    struct lm_csv *csv = context;
    csv->within_record = false;
}

static const struct lm_csv_record *finish_record(struct lm_csv *csv)
{
    g_ptr_array_set_size(csv->cells, (int)csv->record.count);
    csv->record.cells = (char **)csv->cells->pdata;
    char *cell = csv->text->str;
    for (size_t i = 0; i < csv->record.count; i++, cell += strlen(cell) + 1)
        csv->record.cells[i] = cell;
    return &csv->record;
}

static enum lm_code refuse(const struct lm_csv *csv, const char *fault, struct lm_error *err)
{
    return lm_fail(err, LM_INVALID, "line %" G_GINT64_FORMAT ", cell %zu: %s", csv->record.line,
                   csv->record.count + 1, fault);
}

enum lm_code lm_csv_feed(struct lm_csv *csv, const struct lm_text_line *line,
                         const struct lm_csv_record **record, struct lm_error *err)
{
    *record = NULL;
    if (!line->text && csv->within_record)
        return refuse(
            csv, "a quote is never closed; close it, or copy the file again if it was cut short",
            err);
    if (!line->text)
        return LM_OK;
    if (!csv->within_record) {
        csv->record = (struct lm_csv_record){.line = line->number};
        csv->bytes = 0;
        csv->within_record = true;
        g_string_truncate(csv->text, 0);
    }
    csv->bytes += line->length + 1;
    if (csv->bytes > LM_CSV_MAX_RECORD_BYTES + 1)
        return refuse(
            csv, "the row is over the limit of 4 MiB; look for a quote that is not closed", err);
    if (csv_parse(&csv->parser, line->text, line->length, end_cell, end_record, csv) !=
            line->length ||
        csv_parse(&csv->parser, "\n", 1, end_cell, end_record, csv) != 1)
        return refuse(csv,
                      "a quote is out of place or not closed; put the whole value in quotes, and "
                      "double each quote within it",
                      err);
    if (csv->record.count > LM_CSV_MAX_CELLS)
        return lm_fail(err, LM_INVALID,
                       "line %" G_GINT64_FORMAT " has over %d cells; split the file",
                       csv->record.line, LM_CSV_MAX_CELLS);
    if (!csv->within_record)
        *record = finish_record(csv);
    return LM_OK;
}

bool lm_csv_is_within_record(const struct lm_csv *csv)
{
    return csv->within_record;
}

static bool is_space_at(const char *at)
{
    if (!(*at & 0x80))
        return g_ascii_isspace(*at);
    gunichar character = g_utf8_get_char(at);
    return g_unichar_isspace(character) || character == 0xfeff || character == 0x200b;
}

static size_t leading_space(const char *text)
{
    const char *at = text;
    while (*at && is_space_at(at))
        at = g_utf8_next_char(at);
    return (size_t)(at - text);
}

char *lm_csv_trim(char *text)
{
    text += leading_space(text);
    char *end = text + strlen(text);
    while (end > text && is_space_at(g_utf8_prev_char(end)))
        end = g_utf8_prev_char(end);
    *end = '\0';
    return text;
}

bool lm_csv_is_blank(const char *text)
{
    return !text[leading_space(text)];
}
