/* Structs, lists and maps from JSON, as the text views write them. */
#include "input/values.h"
#include "lakemount/format/json/members.h"

enum {
    /* A short text such as [{},{}] can stand for many nulls. */
    MAX_ROW_VALUES = LM_ROW_MAX_BYTES / 32
};

static size_t count_columns(const struct lm_input_column *column)
{
    size_t count = 1;
    for (size_t i = 0; column->names && i < column->child_count; i++)
        count += count_columns(&column->children[i]);
    return count;
}

static enum lm_code append_child(struct lm_value_reader *reader,
                                 const struct lm_input_column *column, size_t child,
                                 struct lm_text_token *token, struct lm_vector *vector,
                                 struct lm_error *err)
{
    const struct lm_input_column *inner = &column->children[child];
    reader->nested_values += token->kind == LM_TOKEN_JSON_NESTED ? 1 : count_columns(inner);
    if (reader->nested_values > MAX_ROW_VALUES)
        return lm_fail(err, LM_INVALID,
                       "column \"%s\": the row is over the limit of %d nested values; split it",
                       column->path, MAX_ROW_VALUES);
    return lm_input_append(reader, inner, token, vector->children[child], err);
}

static enum lm_code split(const struct lm_input_column *column, const struct lm_text_token *token,
                          char opener, struct lm_text_tokens *members, struct lm_error *err)
{
    if (*token->text != opener)
        return lm_input_refuse(column, token->text,
                               opener == '{' ? "is not a JSON object, such as {\"a\": 1}"
                                             : "is not a JSON array, such as [1, 2]",
                               err);
    if (lm_json_split(token->text, token->text + token->length, members, err) != LM_OK)
        return lm_error_wrap(err, "column \"%s\"", column->path);
    return LM_OK;
}

static enum lm_code append_struct(struct lm_value_reader *reader,
                                  const struct lm_input_column *column,
                                  const struct lm_text_token *token, struct lm_vector *vector,
                                  struct lm_error *err)
{
    g_auto(lm_text_tokens) members = {0};
    g_autofree struct lm_text_token *values = g_new(struct lm_text_token, column->child_count);
    LM_TRY(split(column, token, '{', &members, err));
    LM_TRY(lm_input_match_members(column, &members, values, err));
    for (size_t i = 0; i < column->child_count; i++)
        LM_TRY(append_child(reader, column, i, &values[i], vector, err));
    return LM_OK;
}

/* A contract's list, such as 1,2,3. */
static void split_delimited(const struct lm_text_token *token, const char *delimiter,
                            struct lm_text_tokens *items)
{
    for (char *at = token->text; at;) {
        char *end = strstr(at, delimiter);
        lm_text_tokens_add(items, LM_TOKEN_JSON_STRING, at, end ?: token->text + token->length);
        at = end ? end + strlen(delimiter) : NULL;
    }
}

static enum lm_code append_list(struct lm_value_reader *reader,
                                const struct lm_input_column *column,
                                const struct lm_text_token *token, struct lm_vector *vector,
                                struct lm_error *err)
{
    g_auto(lm_text_tokens) items = {0};
    if (column->terms->type == LM_CONTRACT_LIST && *token->text != '[')
        split_delimited(token, column->terms->item_delimiter ?: ",", &items);
    else
        LM_TRY(split(column, token, '[', &items, err));
    for (size_t i = 0; i < items.count; i++)
        LM_TRY(append_child(reader, column, 0, &items.items[i], vector, err));
    return LM_OK;
}

static void free_key(void *key)
{
    g_string_free(key, true);
}

/* entry is a key and its value. Engines disagree on a key that comes twice. */
static enum lm_code append_entry(struct lm_value_reader *reader,
                                 const struct lm_input_column *column, struct lm_text_token *entry,
                                 GHashTable *seen, struct lm_vector *vector, struct lm_error *err)
{
    const struct lm_vector *keys = vector->children[0];
    LM_TRY(append_child(reader, column, 0, &entry[0], vector, err));
    if (lm_vector_is_null(keys, keys->length - 1))
        return lm_input_refuse(column, entry[0].text, "is null, which no key may be", err);
    GString *key = g_string_new(NULL);
    lm_vector_append_key(keys, keys->length - 1, key);
    if (!g_hash_table_add(seen, key))
        return lm_input_refuse(column, entry[0].text, "is a key twice; keep one", err);
    return append_child(reader, column, 1, &entry[1], vector, err);
}

/* An object, or an array of pairs. */
static enum lm_code append_map(struct lm_value_reader *reader, const struct lm_input_column *column,
                               const struct lm_text_token *token, struct lm_vector *vector,
                               struct lm_error *err)
{
    bool has_pairs = *token->text == '[';
    g_auto(lm_text_tokens) members = {0};
    g_auto(lm_text_tokens) pair = {0};
    g_autoptr(GHashTable) seen =
        g_hash_table_new_full((GHashFunc)g_string_hash, (GEqualFunc)g_string_equal, free_key, NULL);
    LM_TRY(split(column, token, has_pairs ? '[' : '{', &members, err));
    for (size_t i = 0; i < members.count; i += has_pairs ? 1 : 2) {
        if (has_pairs)
            LM_TRY(split(column, &members.items[i], '[', &pair, err));
        if (has_pairs && pair.count != 2)
            return lm_fail(err, LM_INVALID,
                           "column \"%s\": entry %zu is not a pair such as [key, value]",
                           column->path, i + 1);
        LM_TRY(append_entry(reader, column, has_pairs ? pair.items : &members.items[i], seen,
                            vector, err));
    }
    return LM_OK;
}

enum lm_code lm_input_append_nested(struct lm_value_reader *reader,
                                    const struct lm_input_column *column,
                                    struct lm_text_token *token, struct lm_vector *vector,
                                    struct lm_error *err)
{
    enum lm_type_kind kind = vector->type.kind;
    reader->nesting++;
    LM_TRY((kind == LM_TYPE_STRUCT ? append_struct
            : kind == LM_TYPE_LIST ? append_list
                                   : append_map)(reader, column, token, vector, err));
    reader->nesting--;
    lm_vector_append_nested(vector);
    return LM_OK;
}
