#include "lakemount/base/encoding.h"

#include <errno.h>
#include <iconv.h>

#include "lakemount/base/block.h"

#define STARTS_WITH(bytes, length, literal)                                                        \
    ((length) >= sizeof(literal) - 1 && memcmp(bytes, literal, sizeof(literal) - 1) == 0)

enum {
    MAX_EXPANSION = 4,
    UTF16_SAMPLE_BYTES = 512
};

struct lm_decoder {
    char *encoding;
    iconv_t converter; /* NULL for UTF-8 */
    GString *pending;  /* the start of a character */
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

/* Without a mark, UTF-16 shows in the zero half of each delimiter, digit and line end. */
static const char *unmarked_utf16(const char *bytes, size_t length)
{
    length = MIN(length, UTF16_SAMPLE_BYTES);
    size_t zeros[2] = {0};
    for (size_t i = 0; i < length; i++)
        zeros[i % 2] += bytes[i] == 0;
    /* A few zeros below a first line that has none are NULs in UTF-8. */
    const char *line_end = length < 2 ? NULL : memchr(bytes, '\n', length - 1);
    if (length < 2 || (line_end && !memchr(bytes, 0, (size_t)(line_end - bytes) + 2) &&
                       zeros[0] + zeros[1] < MAX(length / 8, 6)))
        return NULL;
    if (zeros[1] >= 2 && zeros[1] > 8 * zeros[0])
        return "UTF-16LE";
    if (zeros[0] >= 2 && zeros[0] > 8 * zeros[1])
        return "UTF-16BE";
    return !bytes[0] == !bytes[1] ? NULL : bytes[0] ? "UTF-16LE" : "UTF-16BE";
}

/* Text in a single-byte code page is hardly ever valid UTF-8 beyond ASCII. */
static bool shows_utf8(const char *bytes, size_t length)
{
    const char *end = NULL;
    if (!g_utf8_validate_len(bytes, length, &end) &&
        (length < UTF16_SAMPLE_BYTES || bytes + length - end > 3))
        return false;
    return end - bytes > g_utf8_strlen(bytes, end - bytes) + 1;
}

/* The encoding that the first bytes give away, or NULL. */
static const char *evident_encoding(const char *bytes, size_t length)
{
    if (STARTS_WITH(bytes, length, "\xff\xfe\0\0"))
        return "UTF-32LE";
    if (STARTS_WITH(bytes, length, "\0\0\xfe\xff"))
        return "UTF-32BE";
    if (STARTS_WITH(bytes, length, "\xff\xfe"))
        return "UTF-16LE";
    if (STARTS_WITH(bytes, length, "\xfe\xff"))
        return "UTF-16BE";
    if (STARTS_WITH(bytes, length, LM_BYTE_ORDER_MARK) || shows_utf8(bytes, length))
        return "UTF-8";
    return unmarked_utf16(bytes, length);
}

enum lm_code lm_decoder_new(const char *declared, const char *start, size_t length,
                            struct lm_decoder **decoder, struct lm_error *err)
{
    const char *evident = evident_encoding(start, length);
    g_autofree char *wanted = declared ? iconv_name(declared) : NULL;
    if (wanted && evident && !g_str_has_prefix(evident, wanted))
        return lm_fail(err, LM_INVALID,
                       "it is %s, but the contract's encoding is %s; save it as %s, or change the "
                       "contract",
                       evident, declared, declared);
    const char *encoding = evident ?: wanted ?: "UTF-8";
    iconv_t converter = NULL;
    if (strcmp(encoding, "UTF-8") != 0 && !(converter = open_converter(encoding)))
        return lm_fail(err, LM_UNSUPPORTED, "this system can't decode %s; save it as UTF-8",
                       encoding);
    *decoder = g_new(struct lm_decoder, 1);
    **decoder = (struct lm_decoder){g_strdup(encoding), converter, g_string_new(NULL)};
    return LM_OK;
}

void lm_decoder_free(struct lm_decoder *decoder)
{
    if (!decoder)
        return;
    if (decoder->converter)
        iconv_close(decoder->converter);
    g_string_free(decoder->pending, true);
    g_free(decoder->encoding);
    g_free(decoder);
}

const char *lm_decoder_encoding(const struct lm_decoder *decoder)
{
    return decoder->encoding;
}

static enum lm_code refuse_damaged(const struct lm_decoder *decoder, struct lm_error *err)
{
    return lm_fail(err, LM_INVALID, "the text starts as %s but is damaged; save it as UTF-8",
                   decoder->encoding);
}

enum lm_code lm_decoder_feed(struct lm_decoder *decoder, const char *bytes, size_t length,
                             GString *text, struct lm_error *err)
{
    g_string_append_len(decoder->converter ? decoder->pending : text, bytes, (gssize)length);
    if (!decoder->converter)
        return LM_OK;
    char *in = decoder->pending->str;
    size_t left = decoder->pending->len;
    size_t room = MAX_EXPANSION * (left + 1);
    size_t kept = text->len;
    char *out = g_string_set_size(text, kept + room)->str + kept;
    bool damaged =
        iconv(decoder->converter, &in, &left, &out, &room) == (size_t)-1 && errno != EINVAL;
    g_string_truncate(text, (gsize)(out - text->str));
    g_string_erase(decoder->pending, 0, in - decoder->pending->str);
    return damaged ? refuse_damaged(decoder, err) : LM_OK;
}

bool lm_decoder_is_unfinished(const struct lm_decoder *decoder)
{
    return decoder->pending->len > 0;
}

size_t lm_utf8_valid_length(const char *text, size_t length)
{
    const char *at = text;
    for (const char *end = text + length; at < end;) {
        size_t left = (size_t)(end - at);
        if (left >= sizeof(lm_block) && lm_block_first(lm_block_load(at) < 0) == sizeof(lm_block)) {
            at += sizeof(lm_block);
            continue;
        }
        const char *stop = NULL;
        g_utf8_validate_len(at, MIN(left, 2 * sizeof(lm_block)), &stop);
        if (stop == at && *at)
            break;
        at = MAX(stop, at + 1);
    }
    return (size_t)(at - text);
}

enum lm_code lm_text_decode(GString *text, struct lm_error *err)
{
    g_autoptr(GString) bytes = g_string_new_len(text->str, (gssize)text->len);
    g_autoptr(lm_decoder) decoder = NULL;
    LM_TRY(lm_decoder_new(NULL, bytes->str, bytes->len, &decoder, err));
    LM_TRY(lm_decoder_feed(decoder, bytes->str, bytes->len, g_string_truncate(text, 0), err));
    if (lm_decoder_is_unfinished(decoder))
        return refuse_damaged(decoder, err);
    if (g_str_has_prefix(text->str, LM_BYTE_ORDER_MARK))
        g_string_erase(text, 0, strlen(LM_BYTE_ORDER_MARK));
    const char *bad = NULL;
    if (g_utf8_validate_len(text->str, text->len, &bad))
        return LM_OK;
    size_t line = 1;
    for (const char *at = text->str; at < bad; at++)
        line += *at == '\n';
    return lm_fail(err, LM_INVALID, "line %zu is not UTF-8 (byte 0x%02x); save it as UTF-8", line,
                   (unsigned char)*bad);
}
