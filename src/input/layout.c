/* Finds a CSV file's header and delimiter: the pair under which most of the known columns are
 * named. Where no column is known, they are told from the shape of the first lines. */
#include <inttypes.h>

#include "input/file.h"
#include "lakemount/base/block.h"
#include "lakemount/base/text.h"
#include "lakemount/value/datetime.h"
#include "lakemount/value/numeral.h"

#define USUAL_DELIMITERS ",;\t|"

enum {
    SAMPLE_LINES = 50,
    SHOWN_LINE_BYTES = 100
};

struct search {
    struct lm_input_file *file;
    struct lm_bytes sample;
    struct lm_bytes lines[SAMPLE_LINES]; /* without their ends */
    size_t count;
    int64_t first_number;
    bool has_escapes;
    bool by_names; /* else by shape */
};

/* The record that starts on some line, if it is read with some delimiter. */
struct candidate {
    size_t line; /* in the sample */
    char delimiter;
    size_t lines; /* that it takes; 0 if it can't be read */
    size_t cells;
    size_t filled; /* cells that are not blank */
    size_t width;  /* cells up to the last of those */
    size_t score;  /* cells that name a known column */
    size_t values; /* cells that are numbers or dates */
    bool is_row;   /* it has a value that no header would */
};

static void take_lines(struct search *search)
{
    const char *at = search->sample.data;
    const char *end = at + search->sample.length;
    for (int64_t number = 1; at < end && search->count < SAMPLE_LINES; number++) {
        const char *stop = lm_find_in_line(at, 0, 0);
        while (stop < end && !*stop)
            stop = lm_find_in_line(stop + 1, 0, 0);
        if (number >= search->first_number)
            search->lines[search->count++] = (struct lm_bytes){at, (size_t)(stop - at)};
        at = lm_past_line_end(stop);
    }
}

static bool is_empty(const struct search *search, size_t line)
{
    struct lm_bytes text = search->lines[line];
    return strspn(text.data, USUAL_DELIMITERS " \"") >= text.length ||
           strcmp(text.data, "\x1a") == 0;
}

static bool is_ignored(const struct search *search, size_t line)
{
    const char *comment = search->file->dialect->comment_prefix;
    return is_empty(search, line) ||
           (comment && strncmp(search->lines[line].data, comment, strlen(comment)) == 0);
}

static bool is_number_or_date(const char *text)
{
    struct lm_numeral_style style = {.decimal_mark = strchr(text, '.') ? '.' : ','};
    struct lm_numeral numeral;
    struct lm_datetime datetime;
    return strpbrk(text, G_CSET_DIGITS) && (lm_numeral_parse(text, &style, &numeral) ||
                                            lm_datetime_parse_any(text, LM_DAY_FIRST, &datetime) ||
                                            lm_datetime_parse_any(text, LM_MONTH_FIRST, &datetime));
}

static void count_cell(const struct search *search, const char *text, size_t index,
                       struct candidate *candidate)
{
    candidate->filled++;
    candidate->width = index + 1;
    if (search->by_names) {
        candidate->score +=
            lm_name_index_find(search->file->known_names, text, index) != LM_NO_COLUMN;
    } else if (is_number_or_date(text)) {
        candidate->values++;
        /* Columns may be named for years or sizes, though hardly the first. */
        candidate->is_row |= index == 0 || text[strspn(text, G_CSET_DIGITS)];
    }
}

static struct candidate try_candidate(const struct search *search, size_t line, char delimiter)
{
    struct candidate candidate = {.line = line, .delimiter = delimiter};
    struct lm_csv_syntax syntax = {
        delimiter, search->has_escapes && delimiter == '\t' ? 0 : search->file->dialect->quote,
        true, true};
    const char *start = search->lines[line].data;
    const struct lm_bytes *last = &search->lines[line];
    if (memchr(start, syntax.quote, last->length))
        last = &search->lines[search->count - 1];
    g_autoptr(GString) buffer = g_string_new(NULL);
    struct lm_text_cursor cursor = lm_text_cursor_of(
        buffer, (struct lm_bytes){start, (size_t)((const char *)last->data - start) + last->length},
        0);
    g_auto(lm_text_tokens) cells = {0};
    struct lm_error ignored;
    if (lm_csv_split(&syntax, &cursor, &cells, &ignored) != LM_OK)
        return candidate;
    candidate.lines = (size_t)cursor.line;
    candidate.cells = cells.count;
    for (size_t i = 0; i < cells.count; i++) {
        lm_token_trim(&cells.items[i]);
        if (cells.items[i].length > 0)
            count_cell(search, cells.items[i].text, i, &candidate);
    }
    return candidate;
}

/* Without a header, the right width is what scores. */
static struct candidate best_by_names(const struct search *search, size_t first)
{
    const struct lm_input_file *file = search->file;
    const struct lm_contract *contract = file->request.options->contract;
    size_t known = file->known_names->names->len;
    g_autofree char *delimiters = g_strdup_printf("%c" USUAL_DELIMITERS, file->syntax.delimiter);
    struct candidate best = {0};
    for (size_t line = first; line < search->count && best.score < MAX(known, 1); line++) {
        if (is_ignored(search, line))
            continue;
        for (const char *delimiter = delimiters; *delimiter; delimiter++) {
            struct candidate candidate = try_candidate(search, line, *delimiter);
            if (!file->dialect->has_header)
                candidate.score = candidate.cells == (contract->field_count ?: known);
            if (candidate.score > best.score || !best.delimiter)
                best = candidate;
        }
        if (!file->dialect->has_header || file->dialect->header_row > 0 ||
            (best.score > 2 && best.score == best.filled))
            break;
    }
    return best;
}

/* The records of the sample under one delimiter, and the number of cells that most have. */
struct shape {
    struct candidate records[SAMPLE_LINES];
    size_t count;
    size_t cells;
    size_t agreeing;
};

static void measure(const struct search *search, size_t line, char delimiter, struct shape *shape)
{
    *shape = (struct shape){0};
    while (line < search->count) {
        size_t taken = 1;
        if (!is_ignored(search, line)) {
            shape->records[shape->count] = try_candidate(search, line, delimiter);
            taken = MAX(shape->records[shape->count].lines, 1);
            shape->count++;
        }
        line += taken;
    }
    for (size_t i = 0; i < shape->count; i++) {
        size_t cells = shape->records[i].cells;
        size_t agreeing = 0;
        for (size_t j = 0; cells > 1 && j < shape->count; j++)
            agreeing += shape->records[j].cells == cells;
        if (agreeing > shape->agreeing || (agreeing == shape->agreeing && cells > shape->cells)) {
            shape->cells = cells;
            shape->agreeing = agreeing;
        }
    }
}

/* Whether the records above this one are a title. They must hold less than it does, and something
 * must set them apart: an empty line, their padding, or values below a line that has none. */
static bool follows_title(const struct search *search, const struct shape *shape, size_t index)
{
    const struct candidate *header = &shape->records[index];
    const struct candidate *above = header - 1;
    for (const struct candidate *title = shape->records; title < header; title++)
        if (title->filled > 2 || title->width >= header->width)
            return false;
    if (header->is_row || header->cells != shape->cells)
        return false;
    if (is_empty(search, header->line - 1) ||
        g_ascii_strncasecmp(search->lines[above->line].data, "sep=", 4) == 0)
        return true;
    return above->filled == 1 && header->filled == header->cells && header->values == 0 &&
           (above->cells == header->cells || (index + 1 < shape->count && header[1].values > 0));
}

static struct candidate best_by_shape(const struct search *search, size_t first)
{
    const struct lm_input_file *file = search->file;
    char stated[] = {file->dialect->delimiter, '\0'};
    struct candidate best = try_candidate(search, first, file->syntax.delimiter);
    size_t best_agreeing = 0;
    /* On a tie the earlier wins, since a comma is the likeliest to be part of a value. */
    for (const char *delimiter = *stated ? stated : "\t;,|"; *delimiter; delimiter++) {
        struct shape shape;
        measure(search, first, *delimiter, &shape);
        size_t header = 0;
        for (size_t i = 1; !header && !file->dialect->header_row && i < shape.count; i++)
            header = follows_title(search, &shape, i) ? i : 0;
        if (shape.records[header].cells > 1 && shape.agreeing > best_agreeing) {
            best = shape.records[header];
            best_agreeing = shape.agreeing;
        }
    }
    return best;
}

static const char *delimiter_name(char delimiter, char buffer[4])
{
    g_snprintf(buffer, 4, "\"%c\"", delimiter);
    return delimiter == '\t' ? "tabs" : buffer;
}

static enum lm_code check_candidate(const struct search *search, const struct candidate *best,
                                    struct lm_error *err)
{
    const struct lm_input_file *file = search->file;
    const struct lm_contract_dialect *dialect = file->dialect;
    const char *text = search->lines[best->line].data;
    int shown = (int)lm_utf8_prefix(text, MIN(search->lines[best->line].length, SHOWN_LINE_BYTES));
    int64_t number = search->first_number + (int64_t)best->line;
    char found[4];
    char declared[4];
    if (search->by_names && best->score == 0 && dialect->has_header)
        return lm_fail(
            err, LM_INVALID,
            "found no header that names a %s, such as \"%s\"; line %" PRId64 " is: %.*s; "
            "add a header, or describe the file in the contract's \"dialect\" and "
            "\"encoding\"",
            file->request.options->table ? "column of the table" : "field of the contract",
            (char *)file->known_names->names->pdata[0], number, shown, text);
    if (best->is_row && !dialect->header_row)
        return lm_fail(err, LM_INVALID,
                       "line %" PRId64
                       " looks like a row, not a header: %.*s; add a header, or set "
                       "\"headerRows\": [%" PRId64 "] in the contract's dialect if it is one",
                       number, shown, text, number);
    if (dialect->delimiter && best->delimiter != dialect->delimiter)
        return lm_fail(err, LM_INVALID,
                       "its cells are separated by %s, but the contract's delimiter is %s; save it "
                       "with that delimiter, or change the contract",
                       delimiter_name(best->delimiter, found),
                       delimiter_name(dialect->delimiter, declared));
    return LM_OK;
}

/* A line above the header that is as full as the header is a row, and would be lost. */
static enum lm_code count_titles(const struct search *search, const struct candidate *header,
                                 struct lm_error *err)
{
    struct lm_input_file *file = search->file;
    for (size_t line = 0; line < header->line; line++) {
        if (is_ignored(search, line))
            continue;
        file->title_lines++;
        struct candidate above = try_candidate(search, line, header->delimiter);
        if (above.filled >= header->filled &&
            (header->filled > 2 ||
             (!file->request.is_stored && !is_empty(search, header->line - 1))))
            return lm_fail(
                err, LM_INVALID,
                "line %zu looks like a row, but the header is on line %zu; move the "
                "header to the top, or set \"headerRows\": [%zu] in the contract's dialect",
                line + 1, header->line + 1, header->line + 1);
    }
    return LM_OK;
}

/* Whether a space follows a delimiter, other than within quotes as in "Amount, RUB". */
static bool is_spaced(struct lm_bytes header, struct lm_csv_syntax syntax)
{
    const char *at = header.data;
    bool quoted = false;
    for (const char *end = at + header.length; at < end; at++) {
        quoted ^= *at == syntax.quote;
        if (!quoted && at[0] == syntax.delimiter && at[1] == ' ')
            return true;
    }
    return false;
}

static enum lm_code choose_header(const struct search *search, size_t first, struct lm_error *err)
{
    struct lm_input_file *file = search->file;
    const struct lm_contract_dialect *dialect = file->dialect;

    struct candidate best = (search->by_names ? best_by_names : best_by_shape)(search, first);
    LM_TRY(check_candidate(search, &best, err));
    struct lm_bytes line = search->lines[best.line];
    file->syntax.delimiter = best.delimiter;
    if (search->has_escapes && best.delimiter == '\t')
        file->syntax.quote = 0;
    else
        file->syntax.trims |= dialect->has_header && is_spaced(line, file->syntax);
    file->header_line += dialect->has_header ? (int64_t)best.line : 0;
    file->is_plain &= file->header_line == 1 && !file->syntax.trims &&
                      (best.delimiter == ',' || !file->syntax.quote) &&
                      ((const char *)line.data)[line.length] != '\r';
    return count_titles(search, &best, err);
}

enum lm_code lm_input_find_layout(struct lm_input_file *file, bool is_tsv, struct lm_error *err)
{
    const struct lm_contract_dialect *dialect = file->dialect;
    struct search search = {.file = file,
                            .first_number = MAX(dialect->header_row, 1),
                            .by_names = file->known_names->names->len > 0 || !dialect->has_header};
    LM_TRY(lm_text_reader_peek(file->text, &search.sample, err));
    take_lines(&search);
    if (search.count < SAMPLE_LINES)
        LM_TRY(lm_text_reader_check(file->text, err));
    file->syntax = (struct lm_csv_syntax){dialect->delimiter
                                              ?: is_tsv ? '\t'
                                                        : ',',
                                          dialect->quote, dialect->skip_initial_space,
                                          !file->request.is_stored};
    file->header_line = search.first_number;
    file->is_plain = !lm_text_reader_had_mark(file->text) &&
                     strcmp(lm_text_reader_encoding(file->text), "UTF-8") == 0;
    if (is_tsv && !dialect->states_quote)
        LM_TRY(lm_input_tsv_has_escapes(file, &search.has_escapes, err));
    for (size_t first = 0; first < search.count; first++)
        if (!is_ignored(&search, first))
            return choose_header(&search, first, err);
    return dialect->has_header
               ? lm_fail(err, LM_INVALID,
                         "it is empty, with not even a header; copy it again or remove it")
               : LM_OK;
}
