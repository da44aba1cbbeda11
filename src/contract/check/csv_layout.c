/* Finds a CSV file's header and delimiter: the pair under which most of the contract's fields are
 * named. Nothing is guessed from how the data looks. */
#include <string.h>

#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"

#define USUAL_DELIMITERS ",;\t|"

enum {
    SAMPLE_LINES = 50,
    SAMPLE_BYTES = 1 << 20,
    SHOWN_LINE_BYTES = 100
};

struct lm_header_index {
    const struct lm_contract *contract;
    GHashTable *by_folded_name;
};

struct search {
    const struct lm_contract *contract;
    const struct lm_header_index *index;
    GPtrArray *lines;
    int64_t first_number;
};

struct candidate {
    size_t line; /* in the sample */
    char delimiter;
    size_t score;
    size_t filled; /* cells that are not blank */
};

/* Lower case, with each run of white space as one space. */
static char *fold(const char *name)
{
    g_autofree char *composed = g_utf8_normalize(name, -1, G_NORMALIZE_ALL_COMPOSE);
    char *folded = g_utf8_casefold(lm_csv_trim(composed), -1);
    char *out = folded;
    for (const char *at = folded; *at; at++)
        if (!g_ascii_isspace(*at) || !g_ascii_isspace(at[1]))
            *out++ = g_ascii_isspace(*at) ? ' ' : *at;
    *out = '\0';
    return folded;
}

struct lm_header_index *lm_header_index_new(const struct lm_contract *contract)
{
    struct lm_header_index *index = g_new0(struct lm_header_index, 1);
    index->contract = contract;
    index->by_folded_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (size_t i = 0; i < contract->field_count; i++)
        if (g_utf8_validate(contract->fields[i].name, -1, NULL))
            g_hash_table_insert(index->by_folded_name, fold(contract->fields[i].name),
                                &contract->fields[i]);
    return index;
}

void lm_header_index_free(struct lm_header_index *index)
{
    if (index)
        g_hash_table_unref(index->by_folded_name);
    g_free(index);
}

const struct lm_contract_field *lm_header_index_find(const struct lm_header_index *index,
                                                     const char *name)
{
    const struct lm_contract_field *field = lm_contract_field(index->contract, name);
    if (field || index->contract->dialect.case_sensitive_header ||
        strlen(name) > LM_PARQUET_MAX_NAME)
        return field;
    g_autofree char *folded = fold(name);
    return g_hash_table_lookup(index->by_folded_name, folded);
}

static enum lm_code read_sample(struct search *search, struct lm_text_reader *lines,
                                struct lm_error *err)
{
    for (size_t bytes = 0; search->lines->len < SAMPLE_LINES && bytes < SAMPLE_BYTES;) {
        struct lm_text_line line;
        LM_TRY(lm_text_reader_next(lines, &line, err));
        if (!line.text)
            break;
        if (line.number < search->first_number)
            continue;
        g_ptr_array_add(search->lines, g_strdup(line.text));
        bytes += line.length;
    }
    return LM_OK;
}

static bool is_ignored(const struct search *search, size_t line)
{
    const char *text = search->lines->pdata[line];
    const char *comment = search->contract->dialect.comment_prefix;
    return !text[strspn(text, USUAL_DELIMITERS " \"")] ||
           (comment && g_str_has_prefix(text, comment));
}

/* Reads the record that starts at line. Without a header, the right width is what scores. */
static struct candidate try_candidate(const struct search *search, size_t line, char delimiter)
{
    const struct lm_contract *contract = search->contract;
    struct candidate candidate = {.line = line, .delimiter = delimiter};
    g_autoptr(lm_csv) csv =
        lm_csv_new((struct lm_csv_syntax){delimiter, contract->dialect.quote, true});
    const struct lm_csv_record *record = NULL;
    for (size_t i = line; !record; i++) {
        const char *text = i < search->lines->len ? search->lines->pdata[i] : NULL;
        struct lm_error ignored;
        if (!text || lm_csv_feed(csv, &(struct lm_text_line){text, strlen(text), 1}, &record,
                                 &ignored) != LM_OK)
            return candidate;
    }
    for (size_t i = 0; i < record->count; i++) {
        const char *name = lm_csv_trim(record->cells[i]);
        candidate.filled += *name != '\0';
        candidate.score += lm_header_index_find(search->index, name) != NULL;
    }
    if (!contract->dialect.has_header)
        candidate.score = record->count == contract->field_count;
    return candidate;
}

static struct candidate best_candidate(const struct search *search)
{
    const struct lm_contract *contract = search->contract;
    const struct lm_contract_dialect *dialect = &contract->dialect;
    g_autofree char *delimiters =
        g_strdup_printf("%c" USUAL_DELIMITERS, dialect->delimiter ? dialect->delimiter : ',');
    struct candidate best = {.line = search->lines->len};
    for (size_t line = 0; line < search->lines->len && best.score < contract->field_count; line++) {
        if (is_ignored(search, line))
            continue;
        for (const char *delimiter = delimiters; *delimiter; delimiter++) {
            struct candidate candidate = try_candidate(search, line, *delimiter);
            if (candidate.score > best.score || !best.delimiter)
                best = candidate;
        }
        if (!dialect->has_header || dialect->header_row > 0)
            break;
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
    const struct lm_contract_dialect *dialect = &search->contract->dialect;
    const char *text = search->lines->pdata[best->line];
    char found[4];
    char declared[4];
    if (best->score == 0 && dialect->has_header)
        return lm_fail(err, LM_INVALID,
                       "found no header that names a field of the contract, such as \"%s\"; line "
                       "%" G_GINT64_FORMAT " is: %.*s; add a header, or describe the file in the "
                       "contract's \"dialect\" and \"encoding\"",
                       search->contract->fields[0].name, search->first_number + (int64_t)best->line,
                       (int)lm_utf8_prefix(text, SHOWN_LINE_BYTES), text);
    if (dialect->delimiter && best->delimiter != dialect->delimiter)
        return lm_fail(err, LM_INVALID,
                       "its cells are separated by %s, but the contract's delimiter is %s; save it "
                       "with that delimiter, or change the contract",
                       delimiter_name(best->delimiter, found),
                       delimiter_name(dialect->delimiter, declared));
    return LM_OK;
}

/* A line above the header that is as full as the header is a row, and would go unchecked. */
static enum lm_code count_titles(const struct search *search, const struct candidate *header,
                                 struct lm_csv_layout *layout, struct lm_error *err)
{
    for (size_t line = 0; line < header->line; line++) {
        if (is_ignored(search, line))
            continue;
        layout->title_lines++;
        if (header->filled > 2 &&
            try_candidate(search, line, header->delimiter).filled >= header->filled)
            return lm_fail(
                err, LM_INVALID,
                "line %zu looks like a row, but the header is on line %zu; move the "
                "header to the top, or set \"headerRows\": [%zu] in the contract's dialect",
                line + 1, header->line + 1, header->line + 1);
    }
    return LM_OK;
}

/* Whether a space follows a delimiter, other than within quotes as in "Amount, RUB". */
static bool is_spaced(const char *header, struct lm_csv_syntax syntax)
{
    for (bool quoted = false; *header; header++) {
        quoted ^= *header == syntax.quote;
        if (!quoted && header[0] == syntax.delimiter && header[1] == ' ')
            return true;
    }
    return false;
}

enum lm_code lm_csv_find_layout(const struct lm_contract *contract, struct lm_text_reader *lines,
                                struct lm_csv_layout *layout, struct lm_error *err)
{
    const struct lm_contract_dialect *dialect = &contract->dialect;
    g_autoptr(lm_header_index) index = lm_header_index_new(contract);
    g_autoptr(GPtrArray) sample = g_ptr_array_new_with_free_func(g_free);
    struct search search = {contract, index, sample, MAX(dialect->header_row, 1)};
    LM_TRY(read_sample(&search, lines, err));
    struct candidate best = best_candidate(&search);
    *layout = (struct lm_csv_layout){.syntax = {dialect->delimiter ? dialect->delimiter : ',',
                                                dialect->quote, dialect->skip_initial_space},
                                     .first_line = search.first_number};
    if (!best.delimiter)
        return dialect->has_header
                   ? lm_fail(err, LM_INVALID,
                             "it is empty, with not even a header; copy it again or remove it")
                   : LM_OK;
    LM_TRY(check_candidate(&search, &best, err));

    layout->syntax.delimiter = best.delimiter;
    layout->syntax.trims |=
        dialect->has_header && is_spaced(sample->pdata[best.line], layout->syntax);
    layout->first_line += (int64_t)best.line;
    return count_titles(&search, &best, layout, err);
}
