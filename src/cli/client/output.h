/* What commands print. Nothing here lets a control character from metadata reach a terminal. */
#pragma once

#include "lakemount/base/json.h"

/* One line on standard output. */
void lm_say(const char *format, ...) LM_PRINTF(1);
/* "lakemount: " and one line on standard error. */
void lm_complain(const char *format, ...) LM_PRINTF(1);
/* Complains of err, and gives LM_EXIT_TROUBLE. With json, also prints {"error": ...}. */
int lm_trouble(const struct lm_error *err, bool json);
void lm_print_json(const cJSON *json);
/* Indented, valid UTF-8, with a final newline; g_free it. */
char *lm_json_document(const cJSON *json);
bool lm_output_is_terminal(void);

/* For people on a terminal, and exact in a pipe; "" if the number is negative. g_free them. */
char *lm_show_size(int64_t bytes);
char *lm_show_age(int64_t seconds);

/* Rows that are aligned on a terminal, and separated by tabs in a pipe. */
struct lm_grid;

/* headings ends with NULL. One that starts with ">" is aligned to the right. */
struct lm_grid *lm_grid_new(const char *const *headings);
/* Adds the next cell, and takes text. Rows wrap by themselves. */
void lm_grid_add(struct lm_grid *grid, char *text);
/* Adds the value of key in row. */
void lm_grid_add_json(struct lm_grid *grid, const cJSON *row, const char *key);
/* Prints and frees. On a terminal, columns that are empty throughout are left out. */
void lm_grid_finish(struct lm_grid *grid);

/* A bar on standard error, if that is a terminal and the work turns out to be long. */
struct lm_progress {
    int64_t next_draw_ms;
    bool enabled;
    bool drawn;
};

struct lm_progress lm_progress_start(void);
void lm_progress_show(struct lm_progress *progress, const char *label, uint64_t done,
                      uint64_t total, bool in_bytes);
void lm_progress_erase(struct lm_progress *progress);
