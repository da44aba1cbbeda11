/* The files of views: their exact sizes, and their bytes. Nothing here waits for a conversion on
 * the caller's thread. docs/internals/rows.md gives the reasons for the design. */
#pragma once

#include "lakemount/view/tree.h"

struct lm_views;       /* the conversions of one mount */
struct lm_view_file;   /* an lm_shared: one for each content, whichever versions have it */
struct lm_view_reader; /* safe on any thread */

/* size_limit is rows_max=. Borrows options. */
enum lm_code lm_views_new(const struct lm_lake_options *options, uint64_t size_limit,
                          struct lm_views **views, struct lm_error *err);
/* Every reader is closed. Accepts NULL. */
void lm_views_free(struct lm_views *views);
/* Drops every converted byte that is kept, after objects have been deleted. */
void lm_views_drop_converted(struct lm_views *views);

/* A reference to one of tree's files, or with NULL to the whole version. Makes no request. */
struct lm_view_file *lm_view_file_get(struct lm_views *views, struct lm_view_tree *tree,
                                      const struct lm_file *file);
const struct lm_view_content *lm_view_file_content(const struct lm_view_file *file);
/* Fails if the file is made from more stored bytes than rows_max=. */
enum lm_code lm_view_file_check_limit(const struct lm_view_file *file, struct lm_error *err);

/* -1 until the file has been measured; then it never changes. */
int64_t lm_view_file_size(const struct lm_view_file *file);
/* The data file, and its tree, if a measured file is that object unchanged; else NULL. */
const struct lm_file *lm_view_file_stored(const struct lm_view_file *file, struct lm_tree **tree);

struct lm_size_waiter {
    void (*reply)(void *context, const struct lm_error *err); /* err is NULL on success */
    bool (*abandoned)(void *context);
    void *context;
};

/* Finds the file's size. reply is called exactly once, on this or another thread. Until then
 * abandoned is polled, and true ends the wait with LM_CANCELLED. The work stops with its last
 * waiter. */
void lm_view_file_measure(struct lm_view_file *file, struct lm_size_waiter waiter);
/* Notes that the size of one of tree's files is wanted. While files are asked for in the order of
 * the tree, those that come next are measured ahead. */
void lm_views_measure_ahead(struct lm_views *views, struct lm_view_tree *tree,
                            const struct lm_file *file);

/* file has been measured, and is not a stored object. */
struct lm_view_reader *lm_view_reader_open(struct lm_view_file *file);
/* As lm_reader_read. */
void lm_view_reader_read(struct lm_view_reader *reader, uint64_t offset, size_t length,
                         lm_read_reply reply, bool (*abandoned)(void *context), void *context);
/* No read of it is unanswered. */
void lm_view_reader_close(struct lm_view_reader *reader);
