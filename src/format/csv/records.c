#include "lakemount/format/csv/records.h"

#include <inttypes.h>

#include "lakemount/base/block.h"

#define STRAY_QUOTE                                                                                \
    "a quote is out of place or not closed; put the whole value in quotes, and double each quote " \
    "within it"
#define BAD_ESCAPE                                                                                 \
    "a backslash starts no escape of PostgreSQL's text format; if backslashes are plain text, "    \
    "set "                                                                                         \
    "\"quoteChar\" in the contract's dialect, or name the file .csv"

/* One cell being read. Its text only shrinks, so it is written over itself. */
struct cell {
    char *start;
    char *end;  /* of its text */
    char *next; /* the first byte that has not been read */
    enum lm_token_kind kind;
    const char *fault;
};

static inline char *skip_spaces(char *at)
{
    while (*at == ' ')
        at++;
    return at;
}

static inline void keep_until(struct cell *cell, char *stop)
{
    if (cell->end != cell->next)
        memmove(cell->end, cell->next, (size_t)(stop - cell->next));
    cell->end += stop - cell->next;
    cell->next = stop;
}

static struct cell read_quoted(const struct lm_csv_syntax *syntax, char *start,
                               struct lm_text_cursor *cursor)
{
    struct cell cell = {start, start, start, LM_TOKEN_QUOTED_CELL, NULL};
    for (;;) {
        keep_until(&cell, lm_find_in_line(cell.next, syntax->quote, syntax->quote));
        char found = *cell.next;
        if (cell.next == cursor->end)
            cell.fault =
                "a quote is never closed; close it, or copy the file again if it was cut short";
        if (cell.fault || (!found && !syntax->allows_nul) ||
            (found == syntax->quote && *++cell.next != syntax->quote))
            return cell;
        cursor->line += found == '\n' || (found == '\r' && cell.next[1] != '\n');
        *cell.end++ = *cell.next++;
    }
}

static struct cell read_escaped(char delimiter, char *start)
{
    static const char letters[] = "\\btnvfr";
    struct cell cell = {start, start, start, LM_TOKEN_CELL, NULL};
    if (start[0] == '\\' && start[1] == 'N' && lm_find_in_line(start, delimiter, 0) == start + 2)
        return (struct cell){start, start, start + 2, LM_TOKEN_NULL, NULL};
    for (;;) {
        keep_until(&cell, lm_find_in_line(cell.next, delimiter, '\\'));
        if (cell.next == start || *cell.next == '\\')
            cell.kind = LM_TOKEN_QUOTED_CELL;
        if (*cell.next != '\\')
            return cell;
        const char *letter = memchr(letters, cell.next[1], sizeof letters - 1);
        if (!letter && strncmp(cell.next, "\\000", 4) != 0) {
            cell.fault = BAD_ESCAPE;
            return cell;
        }
        *cell.end++ = letter ? "\\\b\t\n\v\f\r"[letter - letters] : '\0';
        cell.next += letter ? 2 : 4;
    }
}

static inline struct cell read_cell(const struct lm_csv_syntax *syntax, char *at,
                                    struct lm_text_cursor *cursor)
{
    if (!syntax->quote)
        return read_escaped(syntax->delimiter, at);
    bool trims = syntax->trims && syntax->delimiter != ' ';
    at = trims ? skip_spaces(at) : at;
    if (*at == syntax->quote) {
        struct cell cell = read_quoted(syntax, at + 1, cursor);
        cell.next = trims ? skip_spaces(cell.next) : cell.next;
        return cell;
    }
    char *stop = lm_find_in_line(at, syntax->delimiter, syntax->quote);
    struct cell cell = {at, stop, stop, LM_TOKEN_CELL, NULL};
    while (trims && cell.end > at && cell.end[-1] == ' ')
        cell.end--;
    return cell;
}

/* Takes cells for as long as they have no quote and a delimiter follows, as most do. The positions
 * of all the delimiters in a span are found at once. */
G_GNUC_NO_INLINE static char *take_plain_cells(char *start, char delimiter, char quote,
                                               struct lm_text_tokens *cells)
{
    struct lm_text_tokens taken = *cells; /* a copy, which writes to the text can't alias */
    uint64_t stops = 0;
    for (char *span = start; !stops && taken.count < LM_MAX_COLUMNS; span += LM_SPAN_BYTES) {
        uint64_t ends = 0;
#pragma GCC unroll 4
        for (size_t at = 0; at < LM_SPAN_BYTES; at += sizeof(lm_block)) {
            lm_block in = lm_block_load(span + at);
            lm_block special = (in == '\n') | (in == '\r') | (in == 0) | (in == (signed char)quote);
            stops |= (uint64_t)lm_block_bits(special) << at;
            ends |= (uint64_t)lm_block_bits(in == (signed char)delimiter) << at;
        }
        for (ends &= (stops - 1) & ~stops; ends; ends &= ends - 1) {
            char *end = span + __builtin_ctzll(ends);
            lm_text_tokens_add(&taken, LM_TOKEN_CELL, start, end);
            start = end + 1;
        }
    }
    *cells = taken;
    return start;
}

enum lm_code lm_csv_split(const struct lm_csv_syntax *syntax, struct lm_text_cursor *cursor,
                          struct lm_text_tokens *cells, struct lm_error *err)
{
    const struct lm_csv_syntax rules = *syntax; /* a copy, which writes to the text can't alias */
    int64_t line = cursor->line;
    cells->count = 0;
    for (char *at = cursor->at;;) {
        if (rules.quote && !rules.trims && *at != rules.quote)
            at = take_plain_cells(at, rules.delimiter, rules.quote, cells);
        if (cells->count >= LM_MAX_COLUMNS)
            break;
        struct cell cell = read_cell(&rules, at, cursor);
        char after = *cell.next;
        if (G_LIKELY(after == rules.delimiter)) {
            lm_text_tokens_add(cells, cell.kind, cell.start, cell.end);
            at = cell.next + 1;
        } else if (after == '\n' || after == '\r') {
            cursor->at = lm_past_line_end(cell.next);
            cursor->line++;
            lm_text_tokens_add(cells, cell.kind, cell.start, cell.end);
            return LM_OK;
        } else if (!after && !cell.fault) {
            return lm_fail(err, LM_INVALID,
                           "line %" PRId64
                           " holds a NUL byte, which text never does; remove it, or "
                           "copy the file again if it is damaged",
                           cursor->line);
        } else {
            return lm_fail(err, LM_INVALID, "line %" PRId64 ", cell %zu: %s", line,
                           cells->count + 1, cell.fault ?: STRAY_QUOTE);
        }
    }
    return lm_fail(err, LM_INVALID, "line %" PRId64 " has over %d cells; split the file", line,
                   LM_MAX_COLUMNS);
}
