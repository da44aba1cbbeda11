#include "control/lines.h"

#include <string.h>

#include "lakemount/base/encoding.h"

#define NO_BREAK_SPACE "\xc2\xa0"

struct lm_lines {
    struct lm_decoder *decoder; /* NULL until the first write */
    GString *text;
    size_t consumed;
    bool ends_line; /* whether the end of text is also the end of a line */
};

struct scanner {
    const char *at;
    const char *end;
    GString *word; /* NULL between words */
    GPtrArray *words;
};

enum line_end {
    AT_LINE_BREAK,
    AT_END_OF_TEXT,
    INSIDE_QUOTES
};

struct lm_lines *lm_lines_new(void)
{
    struct lm_lines *lines = g_new0(struct lm_lines, 1);
    lines->text = g_string_new(NULL);
    return lines;
}

void lm_lines_free(struct lm_lines *lines)
{
    lm_decoder_free(lines->decoder);
    g_string_free(lines->text, TRUE);
    g_free(lines);
}

enum lm_code lm_lines_feed(struct lm_lines *lines, const char *bytes, size_t length,
                           struct lm_error *err)
{
    if (length == 0)
        return LM_OK;
    if (!lines->decoder)
        LM_TRY(lm_decoder_new(NULL, bytes, length, &lines->decoder, err));
    g_string_erase(lines->text, 0, (gssize)lines->consumed);
    lines->consumed = 0;
    LM_TRY(lm_decoder_feed(lines->decoder, bytes, length, lines->text, err));
    lines->ends_line = length < LM_SHORT_WRITE && !lm_decoder_is_unfinished(lines->decoder);
    return LM_OK;
}

static bool skip(struct scanner *scanner, const char *text)
{
    size_t length = strlen(text);
    if ((size_t)(scanner->end - scanner->at) < length || memcmp(scanner->at, text, length) != 0)
        return false;
    scanner->at += length;
    return true;
}

static bool skip_line_break(struct scanner *scanner)
{
    return skip(scanner, "\r\n") || skip(scanner, "\n") || skip(scanner, "\r");
}

/* Editors and web pages leave a BOM, a no-break space or DOS's end-of-file mark unseen. */
static bool skip_blank(struct scanner *scanner)
{
    return skip(scanner, " ") || skip(scanner, "\t") || skip(scanner, LM_BYTE_ORDER_MARK) ||
           skip(scanner, NO_BREAK_SPACE) || skip(scanner, "\x1a");
}

static void start_word(struct scanner *scanner)
{
    if (!scanner->word)
        scanner->word = g_string_new(NULL);
}

static void take_character(struct scanner *scanner)
{
    start_word(scanner);
    g_string_append_c(scanner->word, *scanner->at++);
}

static void end_word(struct scanner *scanner)
{
    if (scanner->word)
        g_ptr_array_add(scanner->words, g_string_free(g_steal_pointer(&scanner->word), FALSE));
}

static bool scan_quoted(struct scanner *scanner, const char *quote)
{
    start_word(scanner);
    while (scanner->at < scanner->end) {
        if (skip(scanner, quote))
            return true;
        if (*quote == '"' && skip(scanner, "\\")) {
            if (scanner->at == scanner->end || skip_line_break(scanner))
                continue;
            if (!strchr("\"\\$`", *scanner->at))
                g_string_append_c(scanner->word, '\\');
        }
        take_character(scanner);
    }
    return false;
}

static bool scan_escape(struct scanner *scanner)
{
    if (skip_line_break(scanner))
        return scanner->at < scanner->end;
    if (scanner->at == scanner->end)
        return false;
    take_character(scanner);
    return true;
}

static enum line_end scan_line(struct scanner *scanner)
{
    bool in_comment = false;
    bool closed = true;
    while (closed && scanner->at < scanner->end) {
        if (skip_line_break(scanner))
            return AT_LINE_BREAK;
        if (in_comment)
            scanner->at++;
        else if (skip_blank(scanner))
            end_word(scanner);
        else if (!scanner->word && skip(scanner, "#"))
            in_comment = true;
        else if (skip(scanner, "'"))
            closed = scan_quoted(scanner, "'");
        else if (skip(scanner, "\""))
            closed = scan_quoted(scanner, "\"");
        else if (skip(scanner, "\\"))
            closed = scan_escape(scanner);
        else
            take_character(scanner);
    }
    return closed ? AT_END_OF_TEXT : INSIDE_QUOTES;
}

static enum lm_code check_text(const char *line, size_t length, struct lm_error *err)
{
    const char *bad = NULL;
    if (g_utf8_validate_len(line, length, &bad))
        return LM_OK;
    if (*bad == '\0')
        return lm_fail(err, LM_INVALID, "byte %td of the line is NUL; remove it", bad - line + 1);
    return lm_fail(err, LM_INVALID, "the line is not UTF-8 (byte 0x%02x at %td); save it as UTF-8",
                   (unsigned char)*bad, bad - line + 1);
}

enum lm_code lm_lines_next(struct lm_lines *lines, GPtrArray **words, struct lm_error *err)
{
    *words = NULL;
    while (!*words && lines->consumed < lines->text->len) {
        g_autoptr(GPtrArray) found = g_ptr_array_new_with_free_func(g_free);
        const char *line = lines->text->str + lines->consumed;
        struct scanner scanner = {line, lines->text->str + lines->text->len, NULL, found};
        enum line_end end = scan_line(&scanner);
        end_word(&scanner);
        size_t length = (size_t)(scanner.at - line);
        if (length > LM_LINE_LIMIT)
            return lm_fail(err, LM_INVALID, "the line is longer than the limit of %d bytes",
                           LM_LINE_LIMIT);
        if (end != AT_LINE_BREAK && !lines->ends_line)
            break;
        LM_TRY(check_text(line, length, err));
        /* Waiting for the rest would let a shell report success for a line that never ran. */
        if (end == INSIDE_QUOTES)
            return lm_fail(err, LM_INVALID,
                           "the line ends inside quotes or after a backslash; close the quotes, "
                           "and send the whole command in one write");
        lines->consumed += length;
        if (found->len > 0)
            *words = g_steal_pointer(&found);
    }
    return LM_OK;
}

bool lm_lines_unfinished(const struct lm_lines *lines)
{
    return lines->consumed < lines->text->len ||
           (lines->decoder && lm_decoder_is_unfinished(lines->decoder));
}
