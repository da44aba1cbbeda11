/* The --rows half of "lakemount diff". */
#pragma once

#include <stdbool.h>

struct lm_diff_rows_options {
    const char *key; /* NULL for the one that the versions declare; "" for none */
    bool stat;
    bool json;
    bool quiet;
};

/* Gives the exit status. */
int lm_diff_rows(const char *from_path, const char *to_path,
                 const struct lm_diff_rows_options *options);
