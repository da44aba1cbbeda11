/* The rows of many data files, decoded on all cores and handed over in order. A stream works ahead
 * of its caller as far as memory= allows, and rests while nothing is taken from it. */
#pragma once

#include "lakemount/rows/scan/scan.h"

struct lm_row_stream; /* for one thread at a time */

/* What one batch has become. The batches of a file are the same in every stream. */
struct lm_row_piece {
    size_t file;  /* among the stream's entries */
    size_t group; /* among that file's row groups */
    size_t rows;
    struct lm_vector *batch; /* a reference; NULL if the stream has a mapper */
    GString *bytes;          /* the mapper's; may be NULL */
    uint64_t length;         /* the mapper's */
    size_t state_memory;     /* the mapper's: what its state holds now */
};

void lm_row_piece_clear(struct lm_row_piece *piece);
#define LM_SCOPED_PIECE __attribute__((cleanup(lm_row_piece_clear)))

/* Work to do on each batch, on the stream's threads and in no set order. */
struct lm_batch_mapper {
    /* Sets the piece's bytes or length. state starts as NULL, is used by one call at a time, and
     * lasts for one row group. */
    enum lm_code (*map)(void *context, void **state, const struct lm_vector *batch,
                        struct lm_row_piece *piece, struct lm_error *err);
    void (*free_state)(void *state); /* may be NULL */
    void *context;
};

struct lm_row_stream_options {
    struct lm_scan *scan;
    const struct lm_entry *const *entries; /* data files of the scan; the array is copied */
    size_t count;
    size_t first_group; /* of the first file, to resume there */
    int64_t limit;      /* ends after this many rows, and fetches little more; 0 for no limit */
    /* The caller holds working memory that it can't give back before this stream has moved, so
     * the stream must not wait for room. */
    bool never_waits;
    struct lm_batch_mapper mapper; /* all zeros to get the batches themselves */
};

enum lm_code lm_row_stream_new(const struct lm_row_stream_options *options,
                               struct lm_row_stream **stream, struct lm_error *err);
/* Waits for the next piece, which has no rows once the stream has ended. A failure comes at its
 * place in the order, and again at each later call. After LM_CANCELLED the call may be repeated. */
enum lm_code lm_row_stream_next(struct lm_row_stream *stream, struct lm_row_piece *piece,
                                struct lm_error *err);
/* Stops the work. Accepts NULL. */
void lm_row_stream_free(struct lm_row_stream *stream);
typedef struct lm_row_stream lm_row_stream;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(lm_row_stream, lm_row_stream_free)
