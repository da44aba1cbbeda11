/* A data or delete file that a manifest lists, opened in its format. */
#pragma once

#include "rows/scan/state.h"

/* Start from all zeros. */
typedef struct lm_stored_file {
    const struct lm_entry *entry;
    char *location;
    uint64_t size;
    struct lm_byte_source source;
    struct lm_data_file *data; /* NULL for a Puffin file */
} lm_stored_file;

enum lm_code lm_stored_file_open(struct lm_stored_file *file, const struct lm_scan *scan,
                                 const struct lm_entry *entry, struct lm_error *err);
void lm_stored_file_close(struct lm_stored_file *file);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(lm_stored_file, lm_stored_file_close)
/* Names the file in err, unless it does already, and returns its code. */
enum lm_code lm_stored_file_blame(const struct lm_stored_file *file, struct lm_error *err);

typedef enum lm_code (*lm_batch_taker)(void *context, const struct lm_vector *batch,
                                       struct lm_error *err);

/* Passes every row of a delete file to take, shaped as columns. The file must have all of them. */
enum lm_code lm_read_delete_file(const struct lm_scan *scan, const struct lm_entry *entry,
                                 const struct lm_field *columns, lm_batch_taker take, void *context,
                                 struct lm_error *err);
