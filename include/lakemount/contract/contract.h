/* A parsed _contract.json: what a dataset promises, in Frictionless Data's terms. */
#pragma once

#include "lakemount/base/json.h"
#include "lakemount/value/number.h"

#define LM_CONTRACT_FILE "_contract.json"

enum {
    LM_CONTRACT_MAX_BYTES = 256 << 10,
    LM_CONTRACT_MAX_KEYS = 100
};

enum lm_contract_type {
    LM_CONTRACT_ANY,
    LM_CONTRACT_STRING,
    LM_CONTRACT_INTEGER,
    LM_CONTRACT_NUMBER,
    LM_CONTRACT_BOOLEAN,
    LM_CONTRACT_DATE,
    LM_CONTRACT_TIME,
    LM_CONTRACT_DATETIME,
    LM_CONTRACT_YEAR,
    LM_CONTRACT_YEARMONTH,
    LM_CONTRACT_DURATION,
    LM_CONTRACT_OBJECT,
    LM_CONTRACT_ARRAY,
    LM_CONTRACT_LIST,
    LM_CONTRACT_GEOPOINT,
    LM_CONTRACT_GEOJSON,
};

enum lm_limit_kind {
    LM_MINIMUM,
    LM_MAXIMUM,
    LM_EXCLUSIVE_MINIMUM,
    LM_EXCLUSIVE_MAXIMUM,
    LM_LIMIT_KINDS
};

struct lm_limit {
    const char *text; /* as written; NULL if there is no such limit */
    struct lm_number value;
};

/* Strings and JSON nodes are borrowed from the contract's tree, and NULL when not given. */
struct lm_contract_field {
    const cJSON *json;
    const char *name;
    enum lm_contract_type type;
    const char *format; /* NULL for "default" */
    const char *unit;
    const char *decimal_char;
    const char *group_char;
    bool bare_number;
    enum lm_contract_type item_type; /* of a list */
    const char *item_delimiter;
    const cJSON *true_values;
    const cJSON *false_values;
    const cJSON *missing_values; /* its own, else the schema's */

    bool required; /* also when it is part of the primary key */
    struct lm_limit limits[LM_LIMIT_KINDS];
    int64_t min_length; /* -1 when not given */
    int64_t max_length;
    const char *pattern_text;
    GRegex *pattern;
    const cJSON *allowed;     /* enum, or categories */
    GHashTable *allowed_keys; /* of GString: lm_contract_append_key of each */
};

/* Fields whose values, taken together, no two rows may share. */
struct lm_contract_key {
    char *label; /* "primary key (id, day)" */
    size_t *fields;
    size_t count;
};

struct lm_contract_dialect {
    char delimiter; /* 0: tell it from the header */
    char quote;
    bool states_quote;
    bool has_header;
    int64_t header_row; /* from 1; 0: look for it */
    const char *comment_prefix;
    const char *null_sequence;
    bool case_sensitive_header;
    bool skip_initial_space;
    const cJSON *skip_blank_rows; /* true or false; NULL if not stated */
};

struct lm_contract {
    cJSON *json;
    const char *freshness; /* as written, or NULL */
    int64_t freshness_ms;  /* 0 if there is none */
    const char *encoding;  /* or NULL */
    struct lm_contract_dialect dialect;
    struct lm_contract_field *fields;
    size_t field_count;
    GHashTable *fields_by_name;
    struct lm_contract_field unlisted; /* how other columns are read; it has no name */
    bool allows_other_columns;
    bool allows_absent_columns;
    bool fixes_column_order;
    GPtrArray *keys;      /* of lm_contract_key */
    GPtrArray *unchecked; /* names of keys in it that are kept, but that nothing checks */
};

/* text is UTF-8. LM_INVALID names the key at fault. */
enum lm_code lm_contract_parse(const char *text, struct lm_contract **contract,
                               struct lm_error *err);
void lm_contract_free(struct lm_contract *contract);
typedef struct lm_contract lm_contract;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_contract, lm_contract_free)

const struct lm_contract_field *lm_contract_field(const struct lm_contract *contract,
                                                  const char *name);
const char *lm_contract_type_name(enum lm_contract_type type);
/* Numbers, booleans, dates, times and durations. */
bool lm_contract_type_is_ordered(enum lm_contract_type type);
const char *lm_limit_name(enum lm_limit_kind kind); /* "minimum" */

struct lm_contract_change {
    char *text; /* 'field "amount": unit changed from "RUB" to "kopecks"' */
    bool breaking;
    bool redefines; /* a unit or type is stated on both sides, and differs */
};

/* Every difference, as lm_contract_change, in an array that owns them. */
GPtrArray *lm_contract_diff(const struct lm_contract *before, const struct lm_contract *after);
