/* For commands that go through a dataset's control file: their settings, and their outcomes. */
#pragma once

#include "lakemount/base/json.h"

/* The key of a word that reads as KEY=VALUE, or NULL. g_free it. */
char *lm_setting_key(const char *word);
/* Appends " key=value" to a control line, with value quoted. */
void lm_line_add(GString *line, const char *key, const char *value);

/* An ok line as --json prints it: "dataset", an array of "notes", and the line's other keys. */
cJSON *lm_outcome_parse(const char *dataset, const char *outcome);
/* On standard error. */
void lm_outcome_print_notes(const cJSON *outcome);

struct lm_count_text {
    char text[32];
};

struct lm_count_text lm_count_files(int64_t count); /* "1 file" */
