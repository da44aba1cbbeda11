/* One value or one line, in each text format. docs/reference/text-forms.md fixes the bytes. */
#include "rows/text_value.h"

#include <math.h>

#include "lakemount/base/block.h"
#include "lakemount/value/print.h"

static const char *const names[] = {"csv", "tsv", "jsonl", "excel"};

const char *lm_text_format_name(enum lm_text_format format)
{
    return names[format];
}

const char *lm_text_format_extension(enum lm_text_format format)
{
    return format == LM_TEXT_TSV ? ".tsv" : format == LM_TEXT_JSONL ? ".jsonl" : ".csv";
}

bool lm_text_format_parse(const char *name, enum lm_text_format *format)
{
    for (enum lm_text_format each = 0; each < LM_TEXT_FORMATS; each++) {
        if (strcmp(name, names[each]) == 0) {
            *format = each;
            return true;
        }
    }
    return false;
}

static inline lm_block special_bytes(enum lm_text_format format, lm_block in)
{
    lm_block csv = (in == ',') | (in == '"') | (in == '\n') | (in == '\r') | (in == 0);
    switch (format) {
    case LM_TEXT_CSV:
        return csv;
    case LM_TEXT_TSV:
        return (in == '\\') | (in == 0) | ((in >= '\b') & (in <= '\r'));
    case LM_TEXT_JSONL: /* bytes beyond ASCII are negative */
        return (in == '\\') | (in == '"') | (in < ' ');
    default: /* spreadsheets may also split at these */
        return csv | (in == ';') | (in == '\t');
    }
}

const char *lm_text_find_special(enum lm_text_format format, const char *at, const char *end)
{
    for (; (size_t)(end - at) >= sizeof(lm_block); at += sizeof(lm_block)) {
        size_t index = lm_block_first(special_bytes(format, lm_block_load(at)));
        if (index < sizeof(lm_block))
            return at + index;
    }
    lm_block rest = {0};
    memcpy(&rest, at, (size_t)(end - at));
    return at + lm_block_first(special_bytes(format, rest)); /* a NUL is always special */
}

/* These write the special character at *at, and move past it. */

static char *escape_for_tsv(char *out, const char **at)
{
    char byte = *(*at)++;
    *out++ = '\\';
    if (byte == '\0')
        return mempcpy(out, "000", 3);
    *out++ = byte == '\\' ? '\\' : "btnvfr"[byte - '\b'];
    return out;
}

static char *escape_for_json(char *out, const char **at, const char *end)
{
    static const char special[] = "\"\\\b\f\n\r\t";
    unsigned char byte = (unsigned char)**at;
    if (byte >= 0x80 && g_unichar_validate(g_utf8_get_char_validated(*at, MIN(end - *at, 4)))) {
        for (const char *next = g_utf8_next_char(*at); *at < next;)
            *out++ = *(*at)++;
        return out;
    }
    ++*at;
    *out++ = '\\';
    const char *known = memchr(special, byte, sizeof special - 1);
    if (known)
        return mempcpy(out, &"\"\\bfnrt"[known - special], 1);
    /* A byte that is not UTF-8 becomes a lone surrogate, as in Python's surrogateescape. */
    return lm_print_hex(mempcpy(out, byte >= 0x80 ? "udc" : "u00", 3), &byte, 1);
}

static void append_escaped(enum lm_text_format format, const char *at, const char *end,
                           GString *text)
{
    while (at < end) {
        const char *special = format == LM_TEXT_CSV || format == LM_TEXT_EXCEL
                                  ? memchr(at, '"', (size_t)(end - at)) ?: end
                                  : lm_text_find_special(format, at, end);
        size_t plain = (size_t)(special - at);
        char *out = mempcpy(lm_string_reserve(text, plain + sizeof "\\u0000"), at, plain);
        at = special;
        if (at < end && format == LM_TEXT_JSONL) {
            out = escape_for_json(out, &at, end);
        } else if (at < end && format == LM_TEXT_TSV) {
            out = escape_for_tsv(out, &at);
        } else if (at < end) {
            out = mempcpy(out, "\"\"", 2);
            at++;
        }
        lm_string_end_at(text, out);
    }
}

static bool starts_with(const char *at, const char *end, const char *prefix)
{
    return (size_t)(end - at) >= strlen(prefix) && memcmp(at, prefix, strlen(prefix)) == 0;
}

/* Spreadsheets may skip leading spaces, and East Asian ones take the full-width signs too. */
static bool looks_like_formula(const char *at, const char *end)
{
    while (at < end && *at == ' ')
        at++;
    if (at < end && *at == '\xef')
        return starts_with(at, end, "\uff1d") || starts_with(at, end, "\uff0b") ||
               starts_with(at, end, "\uff0d") || starts_with(at, end, "\uff20");
    return at < end && *at && strchr("=+-@\t\r\n", *at);
}

static void append_string(enum lm_text_format format, struct lm_bytes text, bool force_quotes,
                          GString *out)
{
    const char *start = text.data;
    const char *end = start + text.length;
    bool quoted =
        format != LM_TEXT_TSV && (format == LM_TEXT_JSONL || force_quotes || start == end ||
                                  lm_text_find_special(format, start, end) < end);
    if (quoted)
        g_string_append_c(out, '"');
    if (format == LM_TEXT_EXCEL && looks_like_formula(start, end))
        g_string_append_c(out, '\'');
    append_escaped(format, start, end, out);
    if (quoted)
        g_string_append_c(out, '"');
}

static void append_json_name(const char *name, GString *out)
{
    append_string(LM_TEXT_JSONL, (struct lm_bytes){name, strlen(name)}, false, out);
    g_string_append_c(out, ':');
}

static void append_binary(enum lm_text_format format, const struct lm_vector *vector, size_t row,
                          GString *text)
{
    struct lm_bytes bytes = lm_vector_bytes(vector, row);
    bool quoted = format == LM_TEXT_JSONL || (bytes.length == 0 && format != LM_TEXT_TSV);
    char *out = mempcpy(lm_string_reserve(text, 2 * bytes.length + LM_PRINT_ROOM), "\"", quoted);
    out = vector->type.kind == LM_TYPE_UUID && bytes.length == LM_UUID_BYTES
              ? lm_print_uuid(out, bytes.data)
              : lm_print_hex(out, bytes.data, bytes.length);
    lm_string_end_at(text, mempcpy(out, "\"", quoted));
}

static void append_scalar(enum lm_text_format format, const struct lm_vector *vector, size_t row,
                          GString *text)
{
    enum lm_type_kind kind = vector->type.kind;
    bool is_number =
        kind <= LM_TYPE_LONG || (kind <= LM_TYPE_DOUBLE && isfinite(vector->reals[row]));
    bool quoted = format == LM_TEXT_JSONL && !is_number;
    char *start = lm_string_reserve(text, LM_PRINT_ROOM + 2);
    *start = '"';
    char *end = lm_print_row(start + quoted, vector, row);
    *end = '"';
    lm_string_end_at(text, end + quoted);
    /* A spreadsheet would calculate -Infinity, and a year with a sign. */
    if (format == LM_TEXT_EXCEL && !is_number && kind != LM_TYPE_DECIMAL &&
        looks_like_formula(start, end))
        g_string_insert_c(text, start - text->str, '\'');
}

static void append_json_child(const struct lm_field *field, const struct lm_vector *vector,
                              size_t child, size_t row, GString *out)
{
    lm_text_append_value(LM_TEXT_JSONL, lm_field_at(field, child), vector->children[child], row,
                         out);
}

static void append_struct(const struct lm_field *field, const struct lm_vector *vector, size_t row,
                          GString *out)
{
    g_string_append_c(out, '{');
    for (size_t i = 0; i < vector->child_count; i++) {
        if (i > 0)
            g_string_append_c(out, ',');
        append_json_name(lm_field_at(field, i)->name, out);
        append_json_child(field, vector, i, row, out);
    }
    g_string_append_c(out, '}');
}

static void append_list_or_map(const struct lm_field *field, const struct lm_vector *vector,
                               size_t row, GString *out)
{
    bool is_map = vector->type.kind == LM_TYPE_MAP;
    bool as_object = is_map && vector->children[0]->type.kind == LM_TYPE_STRING;
    bool as_pairs = is_map && !as_object;
    g_string_append_c(out, as_object ? '{' : '[');
    for (size_t at = vector->offsets[row];
         at < vector->offsets[row + 1] && out->len <= LM_TEXT_MAX_BYTES; at++) {
        if (at > vector->offsets[row])
            g_string_append_c(out, ',');
        if (as_pairs)
            g_string_append_c(out, '[');
        append_json_child(field, vector, 0, at, out);
        if (is_map)
            append_json_child(field, vector, 1, at, g_string_append_c(out, as_pairs ? ',' : ':'));
        if (as_pairs)
            g_string_append_c(out, ']');
    }
    g_string_append_c(out, as_object ? '}' : ']');
}

static void append_nested(enum lm_text_format format, const struct lm_field *field,
                          const struct lm_vector *vector, size_t row, GString *out)
{
    size_t start = out->len;
    if (vector->type.kind == LM_TYPE_STRUCT)
        append_struct(field, vector, row, out);
    else
        append_list_or_map(field, vector, row, out);
    if (format == LM_TEXT_JSONL || out->len > LM_TEXT_MAX_BYTES)
        return;
    size_t length = out->len - start;
    g_autofree char *json = g_memdup2(out->str + start, length);
    append_string(format, (struct lm_bytes){json, length}, false, g_string_truncate(out, start));
}

const char *lm_text_null(enum lm_text_format format)
{
    return format == LM_TEXT_TSV ? "\\N" : format == LM_TEXT_JSONL ? "null" : "";
}

void lm_text_append_value(enum lm_text_format format, const struct lm_field *field,
                          const struct lm_vector *vector, size_t row, GString *out)
{
    if (lm_vector_is_null(vector, row) || vector->type.kind == LM_TYPE_OTHER) {
        g_string_append(out, lm_text_null(format));
        return;
    }
    vector = lm_vector_resolve(vector, &row);
    if (vector->type.kind < LM_TYPE_STRING)
        append_scalar(format, vector, row, out);
    else if (vector->type.kind == LM_TYPE_STRING)
        append_string(format, lm_vector_bytes(vector, row), false, out);
    else if (lm_type_has_bytes(vector->type))
        append_binary(format, vector, row, out);
    else
        append_nested(format, field, vector, row, out);
}

/* PostgreSQL takes a line of \. for the end of the data. */
static bool is_end_marker(const struct lm_text_options *options, struct lm_bytes text)
{
    return options->columns->children->len == 1 && text.length == 2 &&
           memcmp(text.data, "\\.", 2) == 0;
}

void lm_text_append_cell(const struct lm_text_options *options, size_t column,
                         const struct lm_vector *vector, size_t row, GString *out)
{
    if (vector->type.kind == LM_TYPE_STRING && !lm_vector_is_null(vector, row)) {
        struct lm_bytes text = lm_vector_bytes(vector, row);
        append_string(options->format, text, is_end_marker(options, text), out);
    } else {
        lm_text_append_value(options->format, lm_field_at(options->columns, column), vector, row,
                             out);
    }
}

void lm_text_append_lead(const struct lm_text_options *options, size_t column, GString *out)
{
    if (column > 0)
        g_string_append_c(out, options->format == LM_TEXT_TSV ? '\t' : ',');
    else if (options->format == LM_TEXT_JSONL)
        g_string_append_c(out, '{');
    if (options->format == LM_TEXT_JSONL)
        append_json_name(lm_field_at(options->columns, column)->name, out);
}

const char *lm_text_line_end(const struct lm_text_options *options)
{
    if (options->format == LM_TEXT_JSONL)
        return options->columns->children->len > 0 ? "}\n" : "{}\n";
    return options->format == LM_TEXT_EXCEL ? "\r\n" : "\n";
}

void lm_text_append_row(const struct lm_text_options *options, const struct lm_vector *batch,
                        size_t row, GString *out)
{
    for (size_t i = 0; i < batch->child_count; i++) {
        lm_text_append_lead(options, i, out);
        lm_text_append_cell(options, i, batch->children[i], row, out);
    }
    g_string_append(out, lm_text_line_end(options));
}

/* Readers trim the names in a header, and drop a byte order mark, unless they are in quotes. */
static bool could_be_trimmed(const char *name)
{
    return *name == ' ' || g_str_has_suffix(name, " ") || g_str_has_prefix(name, "\ufeff");
}

void lm_text_append_header(const struct lm_text_options *options, GString *out)
{
    if (options->format == LM_TEXT_JSONL)
        return;
    if (options->format == LM_TEXT_EXCEL)
        g_string_append(out, "\ufeff");
    for (size_t i = 0; i < options->columns->children->len; i++) {
        const char *name = lm_field_at(options->columns, i)->name;
        struct lm_bytes text = {name, strlen(name)};
        lm_text_append_lead(options, i, out);
        append_string(options->format, text, could_be_trimmed(name) || is_end_marker(options, text),
                      out);
    }
    g_string_append(out, lm_text_line_end(options));
}
