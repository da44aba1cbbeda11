#include "input/evidence.h"

#include "lakemount/base/thread.h"

struct lm_evidence {
    const struct lm_input_request *request;
    const struct lm_input_column *root;

    pthread_mutex_t lock;       /* guards the rest */
    struct lm_input_file *file; /* opened a second time; NULL until needed */
    struct lm_input_chunk chunk;
    struct lm_text_token *members;
    bool has_ended;
    struct lm_error failure;
    char decimal_mark;
    enum lm_date_order *orders;
};

struct lm_evidence *lm_evidence_new(const struct lm_input_request *request,
                                    const struct lm_input_column *root)
{
    struct lm_evidence *self = g_new(struct lm_evidence, 1);
    *self = (struct lm_evidence){.request = request,
                                 .root = root,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .members = g_new(struct lm_text_token, root->child_count),
                                 .orders = g_new0(enum lm_date_order, root->child_count)};
    return self;
}

void lm_evidence_free(struct lm_evidence *evidence)
{
    if (!evidence)
        return;
    lm_input_file_free(evidence->file);
    lm_input_chunk_clear(&evidence->chunk);
    g_free(evidence->members);
    g_free(evidence->orders);
    g_free(evidence);
}

bool lm_input_takes_file_mark(const struct lm_input_column *column)
{
    enum lm_type_kind kind = column->field->type.kind;
    if (column->terms->type != LM_CONTRACT_ANY)
        return lm_contract_leaves_mark_open(column->terms);
    return kind >= LM_TYPE_INT && kind <= LM_TYPE_DECIMAL && column->has_plain_numbers;
}

char lm_mark_shown_by(enum lm_numeral_evidence evidence)
{
    return evidence == LM_NUMERAL_POINT ? '.' : evidence == LM_NUMERAL_COMMA ? ',' : 0;
}

static enum lm_date_order order_shown_by(const char *text)
{
    struct lm_datetime ignored;
    bool day_first = lm_datetime_parse_any(text, LM_DAY_FIRST, &ignored);
    if (day_first == lm_datetime_parse_any(text, LM_MONTH_FIRST, &ignored))
        return LM_NO_DATE_ORDER;
    return day_first ? LM_DAY_FIRST : LM_MONTH_FIRST;
}

static void learn(struct lm_evidence *self, const struct lm_input_column *column,
                  struct lm_text_token *token)
{
    enum lm_type_kind kind = column->field->type.kind;
    bool wants_mark = !self->decimal_mark && lm_input_takes_file_mark(column);
    bool wants_order =
        kind >= LM_TYPE_DATE && kind < LM_TYPE_STRING && !self->orders[column->index];
    if ((!wants_mark && !wants_order) || lm_input_is_null(self->file, column->terms, false, token))
        return;
    if (wants_mark)
        self->decimal_mark =
            lm_mark_shown_by(lm_numeral_evidence(token->text, !column->terms->bare_number));
    else
        self->orders[column->index] = order_shown_by(token->text);
}

static enum lm_code learn_from_row(struct lm_evidence *self, struct lm_error *err)
{
    struct lm_input_chunk *chunk = &self->chunk;
    if (!self->file)
        LM_TRY(lm_input_file_open(self->request, &self->file, err));
    if (chunk->cursor.at == chunk->cursor.end)
        LM_TRY(lm_input_next_chunk(self->file, chunk, err));
    self->has_ended = chunk->cursor.at == chunk->cursor.end;
    bool found = false;
    LM_TRY(lm_input_next_row(chunk, &found, err));
    if (found && self->file->is_json)
        LM_TRY(lm_input_match_members(self->root, &chunk->row, self->members, err));
    for (size_t i = 0; found && i < self->root->child_count; i++) {
        const struct lm_input_column *column = &self->root->children[i];
        if (self->file->is_json)
            learn(self, column, &self->members[i]);
        else if (column->cell != LM_NO_COLUMN)
            learn(self, column, &chunk->row.items[column->cell]);
    }
    return LM_OK;
}

static void search_further(struct lm_evidence *self)
{
    if (learn_from_row(self, &self->failure) != LM_OK)
        self->has_ended = true;
}

/* The reading proper will come to a bad row, and report it in its turn. */
static enum lm_code outcome(const struct lm_evidence *self, struct lm_error *err)
{
    if (self->failure.code == LM_OK || self->failure.code == LM_INVALID)
        return LM_OK;
    *err = self->failure;
    return err->code;
}

enum lm_code lm_evidence_decimal_mark(struct lm_evidence *evidence, char *mark,
                                      struct lm_error *err)
{
    LM_LOCKED(&evidence->lock);
    while (!evidence->decimal_mark && !evidence->has_ended)
        search_further(evidence);
    *mark = evidence->decimal_mark;
    return outcome(evidence, err);
}

enum lm_code lm_evidence_date_order(struct lm_evidence *evidence, size_t column,
                                    enum lm_date_order *order, struct lm_error *err)
{
    LM_LOCKED(&evidence->lock);
    while (!evidence->orders[column] && !evidence->has_ended)
        search_further(evidence);
    *order = evidence->orders[column];
    return outcome(evidence, err);
}
