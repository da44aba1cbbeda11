/* What the values of a column have in common, and the type that holds them all. */
#pragma once

#include "input/columns.h"

enum {
    LM_LONG_DIGITS = 18 /* any number of so many digits fits 64 bits */
};

enum lm_value_class {
    LM_CLASS_BOOLEAN,
    LM_CLASS_NUMBER,
    LM_CLASS_DATE, /* with or without a time */
    LM_CLASS_ZONED_DATE,
    LM_CLASS_TIME,
    LM_CLASS_OBJECT,
    LM_CLASS_ARRAY,
    LM_CLASS_TEXT,
    LM_CLASSES
};

/* The traits of a column's numbers. */
enum {
    LM_UNREADABLE = 1 << 0,
    LM_HAS_DIGITS = 1 << 1,       /* not only NaN and the infinities */
    LM_SHOWS_MARK = 1 << 2,       /* a fraction that the other mark can't explain */
    LM_GROUPED = 1 << 3,          /* marks of thousands */
    LM_GROUPED_FRACTION = 1 << 4, /* and a fraction in the same number */
    LM_NEEDS_DOUBLE = 1 << 5,     /* NaN, an infinity or an exponent */
    LM_BARE_EXPONENT = 1 << 6,    /* 12E3, which may be a code */
    LM_NO_DOUBLE = 1 << 7,        /* a double would round it */
    LM_NO_LONG = 1 << 8,
    LM_NOT_FINITE = 1 << 9,
    LM_UNLIKE_CODE = 1 << 10, /* not long and grouped as 555 123 456 is */
};

/* The numbers of a column, if they are read with one decimal mark. */
struct lm_number_profile {
    int whole_digits;
    int fewest_decimals;
    int most_decimals;
    int most_digits; /* significant ones */
    unsigned traits;
};

struct lm_profile {
    char *name;
    const struct lm_contract_field *terms;
    bool is_settled;     /* by the table or the contract, whatever the values */
    bool is_mostly_text; /* so there is nothing more to learn, or to say in a note */
    int64_t counts[LM_CLASSES];
    char *examples[LM_CLASSES]; /* the first of each: "n/a" on line 7 of a.csv */
    char *spelled_example;      /* the first number that is not plain */
    struct lm_number_profile with_point;
    struct lm_number_profile with_comma;
    uint64_t number_shapes; /* a bit for each kind of plain number that has been observed */
    bool has_time;
    bool has_nanoseconds;
    struct lm_name_index *names; /* of children; these two are NULL until there is one */
    GPtrArray *children;
    struct lm_profile *element;
};

struct lm_profile *lm_profile_new(const char *name);
void lm_profile_free(struct lm_profile *profile);
typedef struct lm_profile lm_profile;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_profile, lm_profile_free)

/* Finds a child by its name, whatever the case, or adds it. guess is the position to try first. */
struct lm_profile *lm_profile_child(struct lm_profile *parent, const char *name, size_t guess,
                                    bool *is_new);
/* Takes in one value that is not null, an object or an array. It may be within one. */
void lm_profile_observe(struct lm_profile *profile, const struct lm_input_chunk *chunk,
                        const struct lm_text_token *token, bool is_nested);
void lm_profile_count(struct lm_profile *profile, const struct lm_input_chunk *chunk,
                      const char *text, enum lm_value_class category);
/* more follows all in the files. */
void lm_profile_merge(struct lm_profile *all, const struct lm_profile *more);
enum lm_code lm_profile_check_size(const struct lm_profile *root, struct lm_error *err);

/* Whether the contract's type leaves nothing for the values to decide. */
bool lm_profile_ignores_values(const struct lm_contract_field *terms);
/* Chooses the decimal mark of one file's columns, and leaves their numbers in with_point. */
void lm_profile_settle_mark(struct lm_profile *root, char delimiter);

/* The column, for the caller to free. Adds a note if a few values made it a string. */
struct lm_field *lm_profile_field(const struct lm_profile *profile, GPtrArray *notes);
