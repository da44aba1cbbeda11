/* Numbers as people and spreadsheets spell them: "1 234,50", "1,234.50", "$12". */
#pragma once

#include "lakemount/value/number.h"

struct lm_numeral_style {
    char decimal_mark;
    const char *group_mark; /* "" for none; NULL for a space, an apostrophe or the other mark */
    bool decorated;         /* text may stand before and after the number */
    bool whole;             /* digits only: no fraction, exponent, NaN or INF */
};

enum {
    LM_NUMERAL_MAX_BYTES = 400
};

struct lm_numeral {
    char plain[LM_NUMERAL_MAX_BYTES + 1]; /* "1234.50" */
    bool is_grouped;                      /* it had marks of thousands */
    struct lm_number number;
};

/* A mark of thousands must part groups of the right size, so "12,5" is never 125. */
bool lm_numeral_parse(const char *text, const struct lm_numeral_style *style,
                      struct lm_numeral *numeral);

enum lm_numeral_evidence {
    LM_NUMERAL_SILENT, /* the same with either decimal mark, or a number with neither */
    LM_NUMERAL_POINT,
    LM_NUMERAL_COMMA,
    LM_NUMERAL_AMBIGUOUS, /* "1,234" */
};

/* Which decimal mark text must have been written with. */
enum lm_numeral_evidence lm_numeral_evidence(const char *text, bool decorated);
