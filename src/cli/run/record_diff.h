/* "lakemount diff RECORD RECORD": which datasets moved between two runs, and how. */
#pragma once

#include <stdbool.h>

/* Whether an operand of diff is a file that is not part of a version. */
bool lm_is_run_record(const char *path);
/* Gives the exit status. */
int lm_diff_run_records(const char *from_path, const char *to_path, bool json, bool quiet);
