/* ORC's run-length encodings, all decoded to 64-bit integers. */
#pragma once

#include "format/orc/stream.h"

enum lm_orc_run_kind {
    LM_ORC_BIT_RUNS,
    LM_ORC_BYTE_RUNS,
    LM_ORC_INTEGER_RUNS_V1,
    LM_ORC_INTEGER_RUNS_V2,
};

/* Set the first three members, and leave the rest zero. */
struct lm_orc_runs {
    struct lm_orc_stream stream;
    enum lm_orc_run_kind kind;
    bool is_signed;
    uint64_t *values; /* those from first to end are decoded, and not taken yet */
    size_t first;
    size_t end;
    size_t capacity;
};

void lm_orc_runs_clear(struct lm_orc_runs *runs);
/* These give the next count values, which are valid until the next call. */
enum lm_code lm_orc_runs_peek(struct lm_orc_runs *runs, size_t count, const int64_t **values,
                              struct lm_error *err);
enum lm_code lm_orc_runs_take(struct lm_orc_runs *runs, size_t count, const int64_t **values,
                              struct lm_error *err);
/* LM_CORRUPT if values are left. */
enum lm_code lm_orc_runs_finish(struct lm_orc_runs *runs, struct lm_error *err);
