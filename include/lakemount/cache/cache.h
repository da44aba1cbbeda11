/* Reads of immutable objects: blocks in memory and on disk, and read-ahead, under one budget. */
#pragma once

#include "lakemount/base/thread.h"
#include "lakemount/base/weak.h"
#include "lakemount/cache/readahead/sequence.h"

struct lm_cache;
struct lm_reader;

enum lm_code lm_cache_new(const struct lm_cache_options *options, struct lm_cache **cache,
                          struct lm_error *err);
/* Call it after lm_http_stop, with every reader closed. */
void lm_cache_free(struct lm_cache *cache);

/* A whole object that never changes, such as a manifest, through the disk cache. Blocks. scope
 * tells apart objects that reuse a location: a table's uuid. */
enum lm_code lm_cache_get(struct lm_cache *cache, struct lm_store *store, const char *scope,
                          const char *location, size_t limit, GString **content,
                          struct lm_error *err);

/* A small value that was worked out from objects, kept in the disk cache if there is one. Both
 * block. NULL if it is not there, or is damaged. */
GString *lm_cache_recall(struct lm_cache *cache, const char *scope, const char *name, size_t limit);
void lm_cache_remember(struct lm_cache *cache, const char *scope, const char *name,
                       const GString *value);

/* Drops what either gave, if it proved damaged, so that the store is asked again. */
void lm_cache_forget(struct lm_cache *cache, const char *scope, const char *location);

/* Drops all that memory and disk hold of objects that have been deleted, and fails the later reads
 * of handles that have them open. Reads the whole disk cache's directory, so give many at once. The
 * pages that the kernel keeps are the caller's to invalidate. */
void lm_cache_erase(struct lm_cache *cache, const char *const *locations, size_t count);

/* Makes no request: fetching starts with the first read. sequence, if not NULL, leads to the
 * lm_sequence that has object at index. The reader takes its own references. process is the
 * opener's id, or 0. */
enum lm_code lm_reader_open(struct lm_cache *cache, struct lm_store *store,
                            const struct lm_object *object, struct lm_weak *sequence, size_t index,
                            pid_t process, struct lm_reader **reader, struct lm_error *err);
/* No read of it is unanswered. */
void lm_reader_close(struct lm_reader *reader);

/* Never waits for the network. reply is called exactly once, on this or another thread. Until
 * then abandoned, if not NULL, is polled with context, and true ends the read with LM_CANCELLED. */
void lm_reader_read(struct lm_reader *reader, uint64_t offset, size_t length, lm_read_reply reply,
                    bool (*abandoned)(void *context), void *context);
