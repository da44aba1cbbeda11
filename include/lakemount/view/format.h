/* The forms in which rows are shown as files, and the names that go with them. */
#pragma once

#include "lakemount/rows/text.h"

/* What a dataset's "rows" leads to. It is not listed, so that tools that walk a mount pass it by.
 */
#define LM_ROWS_DIRECTORY ".rows"

enum lm_view_format {
    LM_VIEW_CSV = LM_TEXT_CSV,
    LM_VIEW_TSV = LM_TEXT_TSV,
    LM_VIEW_JSONL = LM_TEXT_JSONL,
    LM_VIEW_EXCEL = LM_TEXT_EXCEL,
    LM_VIEW_PARQUET = LM_TEXT_FORMATS,
    LM_VIEW_FORMATS
};

const char *lm_view_format_name(enum lm_view_format format);      /* "excel" */
const char *lm_view_format_extension(enum lm_view_format format); /* ".csv" */
bool lm_view_format_parse(const char *name, enum lm_view_format *format);
/* "current" for "current.csv"; NULL if name is not that of a whole version's file. g_free it. */
char *lm_view_whole_file_stem(enum lm_view_format format, const char *name);
