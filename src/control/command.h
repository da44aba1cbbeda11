/* Turns the words of a control line into a typed request. To add a command, give it a member in
 * lm_command_options, and a row in verbs.c. */
#pragma once

#include "lakemount/maintain/maintenance.h"
#include "lakemount/maintain/refs.h"
#include "lakemount/publish/publish.h"

union lm_command_options {
    struct lm_publish_options publish;
    struct lm_restore_options restore;
    struct lm_ref_options ref;
    struct lm_maintenance_options maintenance;
};

/* Its strings are borrowed from the words that it was parsed from. */
struct lm_command {
    const struct lm_verb *verb;
    const char *const *operands;
    size_t operand_count;
    union lm_command_options options;
};

/* Stores the value of key= in field, the member of the options that the key's row names. */
typedef enum lm_code (*lm_key_parser)(const char *key, const char *value, void *field,
                                      struct lm_error *err);

struct lm_key {
    const char *name;
    lm_key_parser parse;
    size_t offset; /* in lm_command_options */
    bool repeats;  /* the field is a GPtrArray *, which is never NULL */
    bool may_be_empty;
};

struct lm_verb {
    const char *name;
    const char *usage; /* what follows the name */
    size_t fewest_operands;
    size_t most_operands;
    enum lm_code (*run)(const struct lm_request *request, const struct lm_command *command,
                        struct lm_error *err);
    const struct lm_key *keys; /* ends with a row of zeros; may be NULL */
    bool only_reads;           /* so a read-only mount takes it */
    lm_maintenance *maintain;  /* what run calls, for the commands that share one kind of options */
};

/* Ends with a row of zeros. */
extern const struct lm_verb lm_verbs[];

/* words is not empty. Options start as zeros. Clear command afterwards, also on failure. */
enum lm_code lm_command_parse(GPtrArray *words, struct lm_command *command, struct lm_error *err);
void lm_command_clear(struct lm_command *command);

/* Finds word among choices, which end with NULL. The error suggests one, or lists them. */
enum lm_code lm_choose(const char *what, const char *word, const char *const *choices, int *index,
                       struct lm_error *err);
