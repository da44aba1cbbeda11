#include "lakemount/format/text_reader.h"

#include <inttypes.h>

#include "format/inflater.h"
#include "lakemount/base/block.h"
#include "lakemount/base/encoding.h"

enum {
    READ_BYTES = 64 << 10,
    MAX_CHARACTER_BYTES = 4,
    END_OF_FILE_MARK = 0x1a /* DOS tools still append it */
};

static const char zeros[LM_SPAN_BYTES + 1];

struct lm_text_reader {
    struct lm_inflater *bytes;
    struct lm_decoder *decoder;
    bool is_declared;
    bool had_mark;
    GString *text;   /* whole characters, with a span of zeros after its end */
    GString *rest;   /* decoded, but not yet a whole character */
    size_t position; /* in text, of the next record */
    int64_t line;    /* of that record */
    bool has_stopped;
    bool is_damaged; /* after text; reported once the records before that have been read */
    char input[READ_BYTES];
};

/* How far a search for the ends of records has come. */
struct cut {
    const char *end; /* of the last whole record */
    int64_t lines;
    size_t records;
};

static void pad(GString *text)
{
    g_string_append_len(text, zeros, sizeof zeros)->len -= sizeof zeros;
}

static void decode(struct lm_text_reader *reader, size_t length)
{
    GString *text = reader->text;
    size_t start = text->len;
    g_string_append_len(text, reader->rest->str, (gssize)reader->rest->len);
    struct lm_error ignored;
    bool decoded = lm_decoder_feed(reader->decoder, reader->input, length, text, &ignored) == LM_OK;
    size_t valid = start + lm_utf8_valid_length(text->str + start, text->len - start);
    size_t left = text->len - valid;
    bool at_end = length < READ_BYTES;
    reader->is_damaged = !decoded || left >= MAX_CHARACTER_BYTES ||
                         (at_end && (left > 0 || lm_decoder_is_unfinished(reader->decoder)));
    reader->has_stopped = at_end || reader->is_damaged;
    g_string_append_len(g_string_truncate(reader->rest, 0), text->str + valid, (gssize)left);
    pad(g_string_truncate(text, valid));
}

static size_t available(const struct lm_text_reader *reader)
{
    return reader->text->len - reader->position;
}

/* Reads only once less than least is left, so that little text is moved. */
static enum lm_code fill(struct lm_text_reader *reader, size_t least, struct lm_error *err)
{
    if (reader->has_stopped || available(reader) >= least)
        return LM_OK;
    pad(g_string_erase(reader->text, 0, (gssize)reader->position));
    reader->position = 0;
    while (!reader->has_stopped && available(reader) < MAX(2 * least, LM_TEXT_CHUNK_BYTES)) {
        size_t length = 0;
        LM_TRY(lm_inflater_read(reader->bytes, reader->input, READ_BYTES, &length, err));
        decode(reader, length);
    }
    return LM_OK;
}

static bool starts_with(const char *bytes, size_t length, const char *prefix)
{
    return length >= strlen(prefix) && memcmp(bytes, prefix, strlen(prefix)) == 0;
}

static const char *evident_container(const char *bytes, size_t length)
{
    if (starts_with(bytes, length, "PK\3\4") || starts_with(bytes, length, "\xd0\xcf\x11\xe0"))
        return "a spreadsheet workbook or a zip archive";
    if (starts_with(bytes, length, "\x1f\x8b"))
        return "compressed with gzip";
    return starts_with(bytes, length, "PAR1\x15") ? "Parquet" : NULL;
}

enum lm_code lm_text_reader_open(struct lm_byte_source source, const char *encoding,
                                 bool decompresses, struct lm_text_reader **reader,
                                 struct lm_error *err)
{
    g_autoptr(lm_text_reader) self = g_new0(struct lm_text_reader, 1);
    self->bytes = lm_inflater_new(source, decompresses);
    self->is_declared = encoding != NULL;
    self->text = g_string_new(NULL);
    self->rest = g_string_new(NULL);
    self->line = 1;
    size_t length = 0;
    LM_TRY(lm_inflater_read(self->bytes, self->input, READ_BYTES, &length, err));
    const char *container = evident_container(self->input, length);
    if (container)
        return lm_fail(err, LM_INVALID, "it is %s, not text; save it as CSV, or rename it",
                       container);
    LM_TRY(lm_decoder_new(encoding, self->input, length, &self->decoder, err));
    decode(self, length);
    while (starts_with(self->text->str + self->position, available(self), LM_BYTE_ORDER_MARK))
        self->position += strlen(LM_BYTE_ORDER_MARK);
    self->had_mark = self->position > 0;
    *reader = g_steal_pointer(&self);
    return LM_OK;
}

void lm_text_reader_free(struct lm_text_reader *reader)
{
    if (!reader)
        return;
    lm_inflater_free(reader->bytes);
    lm_decoder_free(reader->decoder);
    g_string_free(reader->text, true);
    g_string_free(reader->rest, true);
    g_free(reader);
}

const char *lm_text_reader_encoding(const struct lm_text_reader *reader)
{
    return lm_decoder_encoding(reader->decoder);
}

bool lm_text_reader_had_mark(const struct lm_text_reader *reader)
{
    return reader->had_mark;
}

enum lm_code lm_text_reader_check(const struct lm_text_reader *reader, struct lm_error *err)
{
    if (!reader->is_damaged)
        return LM_OK;
    int64_t line = reader->line;
    for (const char *at = reader->text->str + reader->position;
         at < reader->text->str + reader->text->len; at++)
        line += *at == '\n' || (*at == '\r' && at[1] != '\n');
    return lm_fail(
        err, LM_INVALID, "line %" PRId64 " is not %s text%s", line, lm_text_reader_encoding(reader),
        reader->is_declared
            ? ", which the contract's encoding asks for; save it so, or change the contract"
            : "; save it as UTF-8, or name its code page in the contract, as in "
              "\"encoding\": \"windows-1251\"");
}

enum lm_code lm_text_reader_peek(struct lm_text_reader *reader, struct lm_bytes *text,
                                 struct lm_error *err)
{
    LM_TRY(fill(reader, LM_TEXT_CHUNK_BYTES, err));
    *text = (struct lm_bytes){reader->text->str + reader->position, available(reader)};
    return LM_OK;
}

/* The line end that ends the record at at, or end. Counts the line breaks within it. A quote out
 * of place may hide the true end, but then the parser refuses this record. */
static const char *find_record_end(const char *at, const char *end, char quote, int64_t *breaks)
{
    for (bool quoted = false;;) {
        at = lm_find_in_line(at, quote, quote);
        if (at == end || (!quoted && (*at == '\n' || *at == '\r')))
            return at;
        if (*at == '\n' || *at == '\r') {
            ++*breaks;
            at = lm_past_line_end(at);
        } else {
            quoted ^= *at++ != '\0';
        }
    }
}

static enum lm_code refuse_long(int64_t line, bool has_breaks, size_t limit, struct lm_error *err)
{
    return lm_fail(err, LM_INVALID, "line %" PRId64 "%s is over the limit of %zu MiB; %s", line,
                   has_breaks ? ": the row" : "", limit >> 20,
                   has_breaks ? "look for a quote that is not closed" : "is this a text file?");
}

static enum lm_code cut_records(const struct lm_text_reader *reader,
                                const struct lm_record_rules *rules, struct cut *cut,
                                struct lm_error *err)
{
    const char *start = reader->text->str + reader->position;
    const char *end = reader->text->str + reader->text->len;
    *cut = (struct cut){.end = start};
    while (cut->end < end && cut->records < rules->max_records &&
           cut->end - start < LM_TEXT_CHUNK_BYTES) {
        bool is_comment =
            rules->comment && starts_with(cut->end, (size_t)(end - cut->end), rules->comment);
        int64_t breaks = 0;
        const char *stop = find_record_end(cut->end, end, is_comment ? 0 : rules->quote, &breaks);
        if ((size_t)(stop - cut->end) > rules->max_record_bytes)
            return cut->records > 0
                       ? LM_OK
                       : refuse_long(reader->line, breaks > 0, rules->max_record_bytes, err);
        /* More of the record may come, or the LF of a CRLF. */
        if (reader->has_stopped ? stop == end && reader->is_damaged : end - stop < 2)
            break;
        cut->end = stop == end ? end : lm_past_line_end(stop);
        cut->lines += breaks + 1;
        cut->records++;
    }
    return LM_OK;
}

struct lm_text_cursor lm_text_cursor_of(GString *buffer, struct lm_bytes text, int64_t line)
{
    g_string_append_len(g_string_truncate(buffer, 0), text.data, (gssize)text.length);
    if (text.length > 0 && buffer->str[text.length - 1] != '\n')
        g_string_append_c(buffer, '\n');
    pad(buffer);
    return (struct lm_text_cursor){buffer->str, buffer->str + buffer->len, line};
}

enum lm_code lm_text_reader_next(struct lm_text_reader *reader, const struct lm_record_rules *rules,
                                 GString *buffer, struct lm_text_cursor *cursor,
                                 struct lm_error *err)
{
    struct cut cut;
    size_t wanted = READ_BYTES;
    do {
        LM_TRY(fill(reader, wanted, err));
        LM_TRY(cut_records(reader, rules, &cut, err));
        wanted = available(reader) + 1;
    } while (cut.records == 0 && !reader->has_stopped);
    if (cut.records == 0)
        LM_TRY(lm_text_reader_check(reader, err));
    const char *start = reader->text->str + reader->position;
    size_t length = (size_t)(cut.end - start);
    reader->position += length;
    if (length > 0 && cut.end[-1] == END_OF_FILE_MARK &&
        (length == 1 || cut.end[-2] == '\n' || cut.end[-2] == '\r'))
        length--;
    *cursor = lm_text_cursor_of(buffer, (struct lm_bytes){start, length}, reader->line);
    reader->line += cut.lines;
    return LM_OK;
}
