#include "lakemount/format/text_reader.h"

#include <errno.h>
#include <iconv.h>
#include <string.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define END_OF_FILE_MARK "\x1a" /* DOS tools still append it */

enum {
    CHUNK_BYTES = 64 << 10,
    MAX_EXPANSION = 4
};

struct lm_text_reader {
    struct lm_byte_source source;
    char *encoding;
    bool declared;
    iconv_t converter; /* NULL until opened */
    uint64_t offset;   /* of the first byte not yet decoded */
    GString *text;     /* decoded */
    size_t position;   /* in text, of the next line */
    int64_t number;
    bool at_end;
    bool undecodable; /* what follows text; reported once the lines before it have been read */
    bool at_nul;      /* and that is because of a NUL */
    char chunk[CHUNK_BYTES];
};

static char *iconv_name(const char *name)
{
    static const char *const aliases[][2] = {
        {"UTF8", "UTF-8"},         {"UTF-8-SIG", "UTF-8"},     {"UTF16", "UTF-16"},
        {"UTF-16-LE", "UTF-16LE"}, {"UTF-16-BE", "UTF-16BE"},  {"LATIN-1", "ISO-8859-1"},
        {"WIN-1251", "CP1251"},    {"MAC-ROMAN", "MACINTOSH"},
    };
    g_autofree char *upper = g_strdelimit(g_ascii_strup(name, -1), "_", '-');
    for (size_t i = 0; i < G_N_ELEMENTS(aliases); i++)
        if (strcmp(upper, aliases[i][0]) == 0)
            return g_strdup(aliases[i][1]);
    return g_steal_pointer(&upper);
}

static iconv_t open_converter(const char *name)
{
    /* iconv takes an empty name for the locale's, and "//IGNORE" as leave to drop bytes. */
    if (!*name || name[strspn(name, G_CSET_A_2_Z G_CSET_DIGITS "-")])
        return NULL;
    iconv_t converter = iconv_open("UTF-8", name);
    return (intptr_t)converter == -1 ? NULL : converter;
}

bool lm_encoding_is_known(const char *name)
{
    g_autofree char *canonical = iconv_name(name);
    iconv_t converter = open_converter(canonical);
    if (converter)
        iconv_close(converter);
    return converter != NULL;
}

static bool starts_with(const char *bytes, size_t length, const char *prefix, size_t prefix_length)
{
    return length >= prefix_length && memcmp(bytes, prefix, prefix_length) == 0;
}

/* Without a mark, UTF-16 shows in the zero half of each delimiter, digit and line end. */
static const char *unmarked_utf16(const char *bytes, size_t length)
{
    size_t zeros[2] = {0};
    for (size_t i = 0; i < MIN(length, 512); i++)
        zeros[i % 2] += bytes[i] == 0;
    if (zeros[1] >= 2 && zeros[1] > 8 * zeros[0])
        return "UTF-16LE";
    return zeros[0] >= 2 && zeros[0] > 8 * zeros[1] ? "UTF-16BE" : NULL;
}

/* Text in a single-byte code page is hardly ever valid UTF-8 beyond ASCII. */
static bool shows_utf8(const char *bytes, size_t length)
{
    const char *end = NULL;
    if (!g_utf8_validate_len(bytes, length, &end) &&
        (length < CHUNK_BYTES || bytes + length - end > 3))
        return false;
    return end - bytes > g_utf8_strlen(bytes, end - bytes) + 1;
}

/* The encoding that the first bytes give away, or NULL. */
static const char *evident_encoding(const char *bytes, size_t length)
{
    if (starts_with(bytes, length, "\xff\xfe\0\0", 4))
        return "UTF-32LE";
    if (starts_with(bytes, length, "\0\0\xfe\xff", 4))
        return "UTF-32BE";
    if (starts_with(bytes, length, "\xff\xfe", 2))
        return "UTF-16LE";
    if (starts_with(bytes, length, "\xfe\xff", 2))
        return "UTF-16BE";
    if (starts_with(bytes, length, BYTE_ORDER_MARK, 3) || shows_utf8(bytes, length))
        return "UTF-8";
    return unmarked_utf16(bytes, length);
}

static const char *evident_container(const char *bytes, size_t length)
{
    if (starts_with(bytes, length, "PK\3\4", 4) ||
        starts_with(bytes, length, "\xd0\xcf\x11\xe0", 4))
        return "a spreadsheet workbook or a zip archive";
    if (starts_with(bytes, length, "\x1f\x8b", 2))
        return "compressed with gzip";
    return starts_with(bytes, length, "PAR1\x15", 5) ? "Parquet" : NULL;
}

static enum lm_code choose_encoding(struct lm_text_reader *reader, const char *declared,
                                    struct lm_error *err)
{
    size_t length = 0;
    LM_TRY(
        reader->source.read(reader->source.context, 0, reader->chunk, CHUNK_BYTES, &length, err));
    const char *container = evident_container(reader->chunk, length);
    if (container)
        return lm_fail(err, LM_INVALID, "it is %s, not text; save it as CSV, or rename it",
                       container);
    const char *evident = evident_encoding(reader->chunk, length);
    g_autofree char *wanted = declared ? iconv_name(declared) : NULL;
    if (wanted && evident && !g_str_has_prefix(evident, wanted))
        return lm_fail(err, LM_INVALID,
                       "it is %s, but the contract's encoding is %s; save it as %s, or change the "
                       "contract",
                       evident, declared, declared);
    reader->declared = declared != NULL;
    reader->encoding = g_strdup(evident ? evident : wanted ? wanted : "UTF-8");
    reader->converter = open_converter(reader->encoding);
    if (!reader->converter)
        return lm_fail(err, LM_UNSUPPORTED, "this system can't decode %s; save it as UTF-8",
                       reader->encoding);
    return LM_OK;
}

enum lm_code lm_text_reader_open(struct lm_byte_source source, const char *encoding,
                                 struct lm_text_reader **reader, struct lm_error *err)
{
    g_autoptr(lm_text_reader) opened = g_new0(struct lm_text_reader, 1);
    opened->source = source;
    opened->text = g_string_new(NULL);
    LM_TRY(choose_encoding(opened, encoding, err));
    *reader = g_steal_pointer(&opened);
    return LM_OK;
}

void lm_text_reader_free(struct lm_text_reader *reader)
{
    if (!reader)
        return;
    if (reader->converter)
        iconv_close(reader->converter);
    g_string_free(reader->text, true);
    g_free(reader->encoding);
    g_free(reader);
}

static enum lm_code decode_more(struct lm_text_reader *reader, struct lm_error *err)
{
    size_t got = 0;
    LM_TRY(reader->source.read(reader->source.context, reader->offset, reader->chunk, CHUNK_BYTES,
                               &got, err));
    GString *text = g_string_erase(reader->text, 0, (gssize)reader->position);
    reader->position = 0;
    size_t kept = text->len;
    size_t room = MAX_EXPANSION * (got + 1);
    char *out = g_string_set_size(text, kept + room)->str + kept;
    char *in = reader->chunk;
    size_t left = got;
    bool stopped = iconv(reader->converter, &in, &left, &out, &room) == (size_t)-1;
    /* A character cut by the chunk's end is read again with the next chunk. */
    reader->undecodable = stopped && (errno == EILSEQ || left == got);
    const char *valid_end = NULL;
    if (!g_utf8_validate_len(text->str + kept, (gsize)(out - text->str) - kept, &valid_end)) {
        reader->undecodable = true;
        reader->at_nul = !*valid_end;
    }
    g_string_truncate(text, (gsize)(valid_end - text->str));
    reader->offset += got - left;
    reader->at_end = got == 0;
    return LM_OK;
}

static enum lm_code refuse_undecodable(const struct lm_text_reader *reader, struct lm_error *err)
{
    if (reader->at_nul)
        return lm_fail(err, LM_INVALID,
                       "line %" G_GINT64_FORMAT " holds a NUL byte, which text never does; remove "
                       "it, or copy the file again if it is damaged",
                       reader->number + 1);
    return lm_fail(
        err, LM_INVALID, "line %" G_GINT64_FORMAT " is not %s text%s", reader->number + 1,
        reader->encoding,
        reader->declared
            ? ", which the contract's encoding asks for; save it so, or change the contract"
            : "; save it as UTF-8, or name its code page in the contract, as in "
              "\"encoding\": \"windows-1251\"");
}

/* Decodes until text holds a whole line with all of its ending, and gives the line's length. */
static enum lm_code find_line(struct lm_text_reader *reader, size_t *length, struct lm_error *err)
{
    for (*length = 0;;) {
        const char *start = reader->text->str + reader->position;
        *length += strcspn(start + *length, "\r\n");
        const char *end = start + *length;
        if (*length > LM_TEXT_MAX_LINE)
            return lm_fail(err, LM_INVALID,
                           "line %" G_GINT64_FORMAT " is over the limit of %d MiB; is this CSV?",
                           reader->number + 1, LM_TEXT_MAX_LINE >> 20);
        if (*end == '\n' || (*end == '\r' && (end[1] || reader->undecodable)) || reader->at_end)
            return LM_OK;
        LM_TRY(reader->undecodable ? refuse_undecodable(reader, err) : decode_more(reader, err));
    }
}

enum lm_code lm_text_reader_next(struct lm_text_reader *reader, struct lm_text_line *line,
                                 struct lm_error *err)
{
    size_t length = 0;
    LM_TRY(find_line(reader, &length, err));
    char *start = reader->text->str + reader->position;
    char *end = start + length;
    if (!*start || strcmp(start, END_OF_FILE_MARK) == 0) {
        *line = (struct lm_text_line){.number = reader->number};
        return LM_OK;
    }
    reader->position += length + (end[0] == '\r' && end[1] == '\n' ? 2 : *end != '\0');
    *end = '\0';
    while (reader->number == 0 && g_str_has_prefix(start, BYTE_ORDER_MARK))
        start += strlen(BYTE_ORDER_MARK);
    *line = (struct lm_text_line){start, (size_t)(end - start), ++reader->number};
    return LM_OK;
}

const char *lm_text_reader_encoding(const struct lm_text_reader *reader)
{
    return reader->encoding;
}
