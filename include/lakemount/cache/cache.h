/* Reads of immutable objects: blocks in memory and on disk, and read-ahead, under one budget. */
#pragma once

#include <sys/uio.h>

#include "lakemount/base/budget.h"
#include "lakemount/base/thread.h"
#include "lakemount/store/store.h"

struct lm_cache;
struct lm_reader;

enum {
    LM_READ_LIMIT = 4 << 20 /* the most that one lm_reader_read may ask for */
};

struct lm_cache_options {
    struct lm_budget *budget;
    const char *disk_directory; /* exists and is private; NULL for no disk cache */
    uint64_t disk_limit;
};

enum lm_code lm_cache_new(const struct lm_cache_options *options, struct lm_cache **cache,
                          struct lm_error *err);
/* Call it after lm_http_stop, with every reader closed. */
void lm_cache_free(struct lm_cache *cache);

/* A whole object that never changes, such as a manifest, through the disk cache. Blocks. scope
 * tells apart objects that reuse a location: a table's uuid. */
enum lm_code lm_cache_get(struct lm_cache *cache, struct lm_store *store, const char *scope,
                          const char *location, size_t limit, GString **content,
                          struct lm_error *err);

/* Drops what lm_cache_get gave, if it proved damaged, so that the store is asked again. */
void lm_cache_forget(struct lm_cache *cache, const char *scope, const char *location);

struct lm_object {
    char *location; /* normalized */
    uint64_t size;
    uint64_t identity; /* with location and size, tells apart objects that reuse a location */
};

/* The files of one snapshot: directory by directory in readdir order, which is bytewise. */
struct lm_sequence {
    struct lm_shared shared;
    struct lm_store *store;
    size_t count;
    /* Neither blocks. object_at is false for a file that can't be read; else the caller g_frees
     * object->location. path_at gives the path within the snapshot, to g_free. */
    bool (*object_at)(const struct lm_sequence *sequence, size_t index, struct lm_object *object);
    char *(*path_at)(const struct lm_sequence *sequence, size_t index);
};

/* Makes no request: fetching starts with the first read. object is sequence's file at index, if
 * sequence is not NULL; the reader takes its own references. process is the opener's id, or 0. */
enum lm_code lm_reader_open(struct lm_cache *cache, struct lm_store *store,
                            const struct lm_object *object, struct lm_sequence *sequence,
                            size_t index, pid_t process, struct lm_reader **reader,
                            struct lm_error *err);
/* No read of it is unanswered. */
void lm_reader_close(struct lm_reader *reader);

/* err is NULL on success; parts then holds all the bytes asked for, short only at the object's
 * end, and is valid during the call. */
typedef void (*lm_read_reply)(void *context, const struct iovec *parts, int count,
                              const struct lm_error *err);

/* Never waits for the network. reply is called exactly once, on this or another thread. Until
 * then abandoned, if not NULL, is polled with context, and true ends the read with LM_CANCELLED. */
void lm_reader_read(struct lm_reader *reader, uint64_t offset, size_t length, lm_read_reply reply,
                    bool (*abandoned)(void *context), void *context);
