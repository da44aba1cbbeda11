/* A text file's header, and its rows as tokens. */
#pragma once

#include "input/names.h"
#include "lakemount/format/csv/records.h"
#include "lakemount/input/input.h"

/* What the user may need to be told of how a file was read. */
enum lm_input_finding {
    LM_FOUND_EMPTY_ROW,
    LM_FOUND_SHORTENED,
    LM_FOUND_THOUSANDS,
    LM_FOUND_NO_ZONE,
    LM_FOUND_ESCAPE,
    LM_FOUND_QUOTES_KEPT,
    LM_FOUND_EMPTY_STRING,
    LM_FOUND_NULL_MARK,
    LM_FINDING_KINDS
};

struct lm_input_findings {
    int64_t count[LM_FINDING_KINDS];
    int64_t first_line[LM_FINDING_KINDS];
    int64_t last_row_line; /* 0 if there was no row */
    int64_t last_totals_line;
};

struct lm_input_request {
    const struct lm_input_options *options;
    const char *path;
    struct lm_byte_source source;
    bool is_stored; /* the file will be stored as it is, and is only checked */
};

typedef struct lm_input_file {
    struct lm_input_request request;
    const struct lm_contract_dialect *dialect; /* never NULL */
    struct lm_name_index *known_names;         /* the table's columns and the contract's fields */
    struct lm_text_reader *text;
    struct lm_record_rules rules;
    bool is_json;
    bool is_small;
    GPtrArray *directories; /* of lm_directory_value */

    /* Of CSV. */
    struct lm_csv_syntax syntax;
    int64_t header_line; /* that of the first row if there is no header */
    int64_t title_lines; /* lines above it that are neither empty nor comments */
    bool is_plain;       /* laid out as our own views are */
    GPtrArray *header;   /* names as written, less empty ones at the end */
    bool quotes_all;     /* every name in the header is in quotes */
    bool keeps_empty_rows;

    struct lm_input_findings findings; /* of the chunks that have had their turn */
} lm_input_file;

/* Reads as far as the first row. */
enum lm_code lm_input_file_open(const struct lm_input_request *request, struct lm_input_file **file,
                                struct lm_error *err);
void lm_input_file_free(struct lm_input_file *file);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_input_file, lm_input_file_free)

/* Sets the syntax, header_line, title_lines and is_plain from the first lines. */
enum lm_code lm_input_find_layout(struct lm_input_file *file, bool is_tsv, struct lm_error *err);

/* Whether a .tsv file is in PostgreSQL's text format, rather than CSV with tabs. */
enum lm_code lm_input_tsv_has_escapes(const struct lm_input_file *file, bool *has_escapes,
                                      struct lm_error *err);

/* Some whole records of a file, and the row last taken from them. */
typedef struct lm_input_chunk {
    const struct lm_input_file *file;
    GString *buffer;
    struct lm_text_cursor cursor;
    struct lm_text_tokens row; /* a cell for each name in the header, or keys and values in turn */
    int64_t line;
    struct lm_input_findings findings;
    struct lm_chunk_queue *queue; /* these two are set by lm_input_for_chunks */
    size_t number;
} lm_input_chunk;

void lm_input_chunk_clear(struct lm_input_chunk *chunk);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_input_chunk, lm_input_chunk_clear)

/* chunk starts as zeros, and may be used again. Its cursor is empty at the end of the file. */
enum lm_code lm_input_next_chunk(struct lm_input_file *file, struct lm_input_chunk *chunk,
                                 struct lm_error *err);
/* Passes over comments and empty rows. found is false at the end of the chunk. */
enum lm_code lm_input_next_row(struct lm_input_chunk *chunk, bool *found, struct lm_error *err);

static inline void lm_input_found(struct lm_input_chunk *chunk, enum lm_input_finding finding)
{
    if (chunk->findings.count[finding]++ == 0)
        chunk->findings.first_line[finding] = chunk->line;
}

typedef enum lm_code (*lm_chunk_task)(void *context, struct lm_input_chunk *chunk,
                                      struct lm_error *err);

/* Runs task for each remaining chunk, on all cores. Gives the failure that is first in the file. */
enum lm_code lm_input_for_chunks(struct lm_input_file *file, lm_chunk_task task, void *context,
                                 struct lm_error *err);
/* Waits until the tasks of all earlier chunks have ended. False if one of them failed. */
bool lm_input_take_turn(const struct lm_input_chunk *chunk);
