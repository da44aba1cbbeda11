/* A command's options and its --help, from one description. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "lakemount/base/error.h"

/* Exactly one of flag, value and values is set. */
struct lm_option {
    const char *name; /* "--json" */
    char letter;      /* or 0 */
    const char *value_name;
    const char *help;
    bool *flag;
    const char **value;
    GPtrArray *values; /* borrows each occurrence */
};

struct lm_usage {
    const char *name;
    const char *operands; /* "DATASET DIR [KEY=VALUE...]" */
    const char *description;
    const char *exit_statuses;
    const char *examples;
    const struct lm_option *options; /* ends with one that has no name */
    unsigned min_operands;
    unsigned max_operands;
    bool options_first; /* the first operand ends the options */
    int misuse_status;  /* LM_EXIT_TROUBLE if 0 */
};

/* Gives the operands, borrowed and ending with NULL, in an array to g_free. Or prints the help or
 * what is wrong, sets the exit status and gives NULL. */
char **lm_usage_parse(const struct lm_usage *usage, int argc, char **argv, int *status);
