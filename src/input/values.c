#include "input/values.h"

#include "lakemount/base/text.h"
#include "lakemount/contract/check/check.h"
#include "lakemount/value/parse.h"

enum {
    SHOWN_VALUE_BYTES = 100
};

enum lm_code lm_input_refuse(const struct lm_input_column *column, const char *text,
                             const char *fault, struct lm_error *err)
{
    size_t shown = lm_utf8_prefix(text, SHOWN_VALUE_BYTES);
    return lm_fail(err, LM_INVALID, "column \"%s\": \"%.*s%s\" %s", column->path, (int)shown, text,
                   text[shown] ? "..." : "", fault);
}

static enum lm_code refuse_as(const struct lm_input_column *column, const char *text,
                              const char *verb, const char *remedy, struct lm_error *err)
{
    g_autofree char *type = lm_type_name(column->field->type);
    g_autofree char *fault = g_strdup_printf("%s the type %s; %s", verb, type, remedy);
    return lm_input_refuse(column, text, fault, err);
}

static enum lm_code refuse_type(const struct lm_input_column *column, const char *text,
                                struct lm_error *err)
{
    enum lm_type_kind kind = column->field->type.kind;
    if (lm_contract_type_is_ordered(column->terms->type))
        return lm_refuse_type(column->terms, text, err);
    g_autofree char *remedy = g_strdup_printf(
        "write %s, or declare its spelling or \"missingValues\" in a contract",
        kind == LM_TYPE_BINARY || kind == LM_TYPE_FIXED ? "two hexadecimal digits for each byte"
                                                        : lm_value_form(kind));
    return refuse_as(column, text, "is not of", remedy, err);
}

static enum lm_code refuse_inexact(const struct lm_input_column *column, const char *text,
                                   struct lm_error *err)
{
    return refuse_as(column, text, "can't be held exactly by",
                     "nothing is rounded or cut, so correct the value or widen the column", err);
}

/* JSON's numbers always have a point, and so have those nested in a cell. */
static bool has_file_mark(const struct lm_value_reader *reader, const struct lm_text_token *token)
{
    return token->kind <= LM_TOKEN_QUOTED_CELL && reader->evidence;
}

static inline enum lm_code ask_for_mark(struct lm_value_reader *reader, struct lm_error *err)
{
    if (reader->asked_for_mark)
        return LM_OK;
    reader->asked_for_mark = true;
    return lm_evidence_decimal_mark(reader->evidence, &reader->decimal_mark, err);
}

/* Whether 1.234 may well mean 1234. Spreadsheets that write semicolons mostly write it so. */
static bool doubts_point(const struct lm_value_reader *reader, const struct lm_input_column *column)
{
    const struct lm_input_file *file = reader->chunk->file;
    return !file->request.is_stored &&
           (file->syntax.delimiter == ';' || column->field->type.kind <= LM_TYPE_LONG);
}

/* One file has one decimal mark, unless the contract gives a field its own. */
static enum lm_code check_mark(struct lm_value_reader *reader, const struct lm_input_column *column,
                               const char *text, struct lm_error *err)
{
    enum lm_numeral_evidence evidence = lm_numeral_evidence(text, !column->terms->bare_number);
    if (evidence == LM_NUMERAL_SILENT)
        return LM_OK;
    LM_TRY(ask_for_mark(reader, err));
    char shown = lm_mark_shown_by(evidence);
    if (shown && reader->decimal_mark && shown != reader->decimal_mark)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\": \"%s\" needs the decimal mark \"%c\", but other numbers in "
                       "the file have \"%c\"; use one, or give each field a \"decimalChar\"",
                       column->path, text, shown, reader->decimal_mark);
    char mark = strchr(text, ',') ? ',' : '.';
    if (shown || reader->decimal_mark || (mark == '.' && !doubts_point(reader, column)))
        return LM_OK;
    return lm_fail(err, LM_INVALID,
                   "column \"%s\": \"%s\" is ambiguous, as its %s may mark decimals or thousands; "
                   "give the field \"decimalChar\": \"%c\" or \"groupChar\": \"%c\"",
                   column->path, text, mark == ',' ? "comma" : "point", mark, mark);
}

static bool append_plain_number(const char *text, struct lm_vector *vector)
{
    __int128 unscaled = 0;
    double real = 0;
    if (vector->type.kind == LM_TYPE_FLOAT || vector->type.kind == LM_TYPE_DOUBLE) {
        if (!lm_parse_real_exactly(text, vector->type.kind == LM_TYPE_FLOAT, &real))
            return false;
        lm_vector_append_real(vector, real);
    } else if (!lm_parse_exact(text, vector->type, &unscaled)) {
        return false;
    } else if (vector->type.kind == LM_TYPE_DECIMAL) {
        lm_vector_append_decimal(vector, unscaled);
    } else {
        lm_vector_append_integer(vector, (int64_t)unscaled);
    }
    return true;
}

static enum lm_code read_numeral(struct lm_value_reader *reader,
                                 const struct lm_input_column *column,
                                 const struct lm_text_token *token, struct lm_numeral *numeral,
                                 bool *valid, struct lm_error *err)
{
    bool is_cell = has_file_mark(reader, token);
    if (is_cell && lm_input_takes_file_mark(column))
        LM_TRY(check_mark(reader, column, token->text, err));
    struct lm_numeral_style style =
        lm_contract_numeral_style(column->terms, is_cell ? reader->decimal_mark ?: '.' : '.');
    if (!is_cell && !style.group_mark)
        style.group_mark = "";
    if (token->kind == LM_TOKEN_JSON_LITERAL || !reader->evidence)
        style = (struct lm_numeral_style){.decimal_mark = '.', .group_mark = ""};
    *valid = lm_numeral_parse(token->text, &style, numeral);
    if (*valid && numeral->is_grouped && !style.group_mark)
        lm_input_found(reader->chunk, LM_FOUND_THOUSANDS);
    return LM_OK;
}

/* Whether the token can only be read as it stands. Few need the work of read_numeral. */
static inline enum lm_code is_plain_number(struct lm_value_reader *reader,
                                           const struct lm_input_column *column,
                                           const struct lm_text_token *token,
                                           struct lm_short_number *number, bool *plain,
                                           struct lm_error *err)
{
    *plain = column->has_plain_numbers && lm_parse_short_number(token->text, number);
    if (!*plain || number->decimals == 0)
        return LM_OK;
    *plain = column->terms->type != LM_CONTRACT_INTEGER;
    if (!*plain || !has_file_mark(reader, token))
        return LM_OK;
    LM_TRY(ask_for_mark(reader, err));
    *plain =
        reader->decimal_mark == '.' || (!reader->decimal_mark && !doubts_point(reader, column));
    return LM_OK;
}

/* Excel saves a number of twelve digits or more, such as an id, with only the first six. */
static bool looks_shortened(const struct lm_numeral *numeral)
{
    return numeral->number.exponent >= 12 && numeral->number.exponent <= 20 &&
           strlen(numeral->number.digits) <= 6 && strstr(numeral->plain, "E+");
}

/* A ledger's 12.50 CR, or COBOL's 0012J, whose letter is both the sign and the last digit. */
static bool ends_in_sign(const struct lm_text_token *token)
{
    const char *last = token->text + token->length - 1;
    if (token->length > 2 && !g_ascii_isalpha(last[-2]) &&
        g_strv_contains((const char *[]){"CR", "Cr", "DB", "DR", "Dr", NULL}, last - 1))
        return true;
    return *token->text == '0' && strspn(token->text, G_CSET_DIGITS) == token->length - 1 &&
           strchr("{}ABCDEFGHIJKLMNOPQR", *last);
}

static enum lm_code append_numeral(struct lm_value_reader *reader,
                                   const struct lm_input_column *column,
                                   const struct lm_text_token *token, struct lm_vector *vector,
                                   struct lm_error *err)
{
    bool valid = false;
    struct lm_numeral numeral;
    LM_TRY(read_numeral(reader, column, token, &numeral, &valid, err));
    if (!valid)
        return refuse_type(column, token->text, err);
    if (!column->terms->bare_number && ends_in_sign(token))
        return lm_input_refuse(column, token->text,
                               "ends in a sign that would be lost; write a minus before a negative "
                               "number, and no letters",
                               err);
    if (has_file_mark(reader, token) && looks_shortened(&numeral))
        lm_input_found(reader->chunk, LM_FOUND_SHORTENED);
    return append_plain_number(numeral.plain, vector) ? LM_OK
                                                      : refuse_inexact(column, token->text, err);
}

static enum lm_code append_number(struct lm_value_reader *reader,
                                  const struct lm_input_column *column,
                                  const struct lm_text_token *token, struct lm_vector *vector,
                                  struct lm_error *err)
{
    enum lm_type_kind kind = vector->type.kind;
    struct lm_short_number number;
    bool plain = false;
    int64_t unscaled = 0;
    LM_TRY(is_plain_number(reader, column, token, &number, &plain, err));
    if (!plain)
        return append_numeral(reader, column, token, vector, err);
    if (kind == LM_TYPE_FLOAT || kind == LM_TYPE_DOUBLE ||
        !lm_short_number_scale(&number, vector->type, &unscaled))
        return append_plain_number(token->text, vector) ? LM_OK
                                                        : refuse_inexact(column, token->text, err);
    if (kind == LM_TYPE_DECIMAL)
        lm_vector_append_decimal(vector, unscaled);
    else
        lm_vector_append_integer(vector, unscaled);
    return LM_OK;
}

/* For a date such as 01/02/2026. */
static enum lm_code read_ordered_date(const struct lm_value_reader *reader,
                                      const struct lm_input_column *column, const char *text,
                                      struct lm_datetime *datetime, struct lm_error *err)
{
    struct lm_datetime month_first;
    bool may_be_day_first = lm_datetime_parse_any(text, LM_DAY_FIRST, datetime);
    bool may_be_month_first = lm_datetime_parse_any(text, LM_MONTH_FIRST, &month_first);
    if (!may_be_day_first && !may_be_month_first)
        return refuse_type(column, text, err);
    if (may_be_day_first && may_be_month_first && datetime->days == month_first.days)
        return LM_OK;
    enum lm_date_order order = LM_NO_DATE_ORDER;
    if (reader->evidence && reader->nesting == 0)
        LM_TRY(lm_evidence_date_order(reader->evidence, column->index, &order, err));
    if (order == LM_MONTH_FIRST)
        *datetime = month_first;
    if (order == LM_DAY_FIRST ? may_be_day_first : order && may_be_month_first)
        return LM_OK;
    return lm_input_refuse(
        column, text,
        order ? "has its day and month the other way round from the column's earlier dates; write "
                "them all one way"
              : "is ambiguous, as the day or the month may come first; give the field a \"format\" "
                "in the contract, such as \"%d/%m/%Y\" or \"%m/%d/%Y\"",
        err);
}

static enum lm_code read_datetime(const struct lm_value_reader *reader,
                                  const struct lm_input_column *column, const char *text,
                                  struct lm_datetime *datetime, struct lm_error *err)
{
    const char *format = lm_contract_date_format(column->terms);
    if (format && lm_datetime_parse_format(text, format, datetime))
        return LM_OK;
    if (column->field->type.kind == LM_TYPE_TIME)
        return lm_datetime_parse_time(text, datetime) ? LM_OK : refuse_type(column, text, err);
    if (lm_datetime_parse(text, datetime))
        return LM_OK;
    if (format)
        return refuse_type(column, text, err);
    return lm_datetime_parse_any(text, LM_NO_DATE_ORDER, datetime)
               ? LM_OK
               : read_ordered_date(reader, column, text, datetime, err);
}

static enum lm_code append_datetime(struct lm_value_reader *reader,
                                    const struct lm_input_column *column, const char *text,
                                    struct lm_vector *vector, struct lm_error *err)
{
    enum lm_type_kind kind = vector->type.kind;
    bool zoned = kind == LM_TYPE_TIMESTAMPTZ || kind == LM_TYPE_TIMESTAMPTZ_NS;
    struct lm_datetime datetime;
    int64_t integer = 0;
    LM_TRY(read_datetime(reader, column, text, &datetime, err));
    if (datetime.has_zone && !zoned)
        return refuse_as(column, text, "has a time zone, which would be lost in",
                         "write it without one, or use a timestamptz column", err);
    if (!lm_datetime_to_integer(&datetime, kind, &integer))
        return datetime.nanoseconds % 1000 != 0 && kind > LM_TYPE_TIME &&
                       kind < LM_TYPE_TIMESTAMP_NS
                   ? refuse_as(column, text, "can't be held exactly by",
                               "it has nanoseconds, so round it, or create a table of format v3 "
                               "with a timestamp_ns column",
                               err)
                   : refuse_inexact(column, text, err);
    if (zoned && !datetime.has_zone)
        lm_input_found(reader->chunk, LM_FOUND_NO_ZONE);
    lm_vector_append_integer(vector, integer);
    return LM_OK;
}

static enum lm_code append_boolean(const struct lm_input_column *column,
                                   const struct lm_text_token *token, struct lm_vector *vector,
                                   struct lm_error *err)
{
    /* PostgreSQL writes t and f. */
    bool truth = *token->text == 't';
    bool is_letter = token->length == 1 && (truth || *token->text == 'f') &&
                     !column->terms->true_values && !column->terms->false_values;
    if (!is_letter && !lm_contract_read_boolean(column->terms, token->text, &truth) &&
        !(g_ascii_isalpha(*token->text) && lm_parse_boolean(token->text, &truth)))
        return refuse_type(column, token->text, err);
    lm_vector_append_integer(vector, truth);
    return LM_OK;
}

static enum lm_code append_binary(const struct lm_input_column *column, char *text,
                                  struct lm_vector *vector, struct lm_error *err)
{
    uint8_t uuid[LM_UUID_BYTES];
    size_t length = sizeof uuid;
    bool is_uuid = vector->type.kind == LM_TYPE_UUID;
    char shown[SHOWN_VALUE_BYTES + 2];
    g_strlcpy(shown, text, sizeof shown);
    if (is_uuid ? !lm_parse_uuid(text, uuid)
                : !(lm_text_equal(column->terms->format, "binary") ? lm_parse_base64
                                                                   : lm_parse_hex)(text, &length))
        return refuse_type(column, shown, err);
    if (vector->type.kind == LM_TYPE_FIXED && length != (size_t)vector->type.precision)
        return refuse_as(column, shown, "has the wrong length for", "correct the value", err);
    lm_vector_append_bytes(vector, is_uuid ? (void *)uuid : text, length);
    return LM_OK;
}

/* Another program's TSV would mean something else by these. */
static void find_doubts(struct lm_input_chunk *chunk, const struct lm_text_token *token)
{
    if (token->kind == LM_TOKEN_QUOTED_CELL)
        lm_input_found(chunk, token->length > 0 ? LM_FOUND_ESCAPE : LM_FOUND_EMPTY_STRING);
    if (token->length > 1 && token->text[0] == '"' && token->text[token->length - 1] == '"')
        lm_input_found(chunk, LM_FOUND_QUOTES_KEPT);
}

enum lm_code lm_input_append(struct lm_value_reader *reader, const struct lm_input_column *column,
                             struct lm_text_token *token, struct lm_vector *vector,
                             struct lm_error *err)
{
    const struct lm_input_file *file = reader->chunk->file;
    enum lm_type_kind kind = vector->type.kind;
    if (lm_input_is_null(file, column->terms, kind == LM_TYPE_STRING || kind == LM_TYPE_BINARY,
                         token)) {
        if (column->field->required)
            return lm_input_refuse(column, token->text ?: "",
                                   "is missing, but the table requires a value; supply one", err);
        if (token->kind == (file->syntax.quote ? LM_TOKEN_CELL : LM_TOKEN_NULL))
            lm_input_found(reader->chunk, LM_FOUND_NULL_MARK);
        lm_vector_append_null(vector);
        return LM_OK;
    }
    if (kind == LM_TYPE_STRING) {
        if (!file->syntax.quote && token->kind <= LM_TOKEN_QUOTED_CELL)
            find_doubts(reader->chunk, token);
        else if (token->length == 0 && file->quotes_all)
            lm_input_found(reader->chunk, LM_FOUND_EMPTY_STRING);
        lm_vector_append_bytes(vector, token->text, token->length);
        return LM_OK;
    }
    if (token->kind != LM_TOKEN_CELL && strlen(token->text) != token->length)
        return lm_input_refuse(column, token->text, "is followed by a NUL; remove it", err);
    if (kind == LM_TYPE_BOOLEAN)
        return append_boolean(column, token, vector, err);
    if (kind <= LM_TYPE_DECIMAL)
        return append_number(reader, column, token, vector, err);
    if (kind < LM_TYPE_STRING)
        return append_datetime(reader, column, token->text, vector, err);
    if (kind <= LM_TYPE_BINARY)
        return append_binary(column, token->text, vector, err);
    if (kind == LM_TYPE_OTHER)
        return refuse_as(column, token->text, "can't be written as", "use an engine", err);
    return lm_input_append_nested(reader, column, token, vector, err);
}

enum lm_code lm_input_append_as_written(struct lm_value_reader *reader,
                                        const struct lm_input_column *column,
                                        struct lm_text_token *token, struct lm_vector *vector,
                                        struct lm_error *err)
{
    const struct lm_contract_field *terms = column->terms;
    bool is_string = terms->type <= LM_CONTRACT_STRING && !lm_token_is_blank(token);
    if (lm_input_is_null(reader->chunk->file, terms, is_string, token)) {
        lm_vector_append_null(vector);
        return terms->required ? lm_refuse_value(terms->name, token->text,
                                                 "is missing, but a value is required", err)
                               : LM_OK;
    }
    lm_vector_append_bytes(vector, token->text, token->length);
    bool plain = !lm_input_takes_file_mark(column);
    if (!plain)
        LM_TRY(is_plain_number(reader, column, token, &(struct lm_short_number){0}, &plain, err));
    struct lm_numeral numeral;
    return plain ? LM_OK : read_numeral(reader, column, token, &numeral, &plain, err);
}
