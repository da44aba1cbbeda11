/* One interface to objects, local or on S3, chosen by each normalized location. Calls block and
 * honour lm_cancelled, except lm_store_read_start. Errors name the location. */
#pragma once

#include "lakemount/base/shared.h"
#include "lakemount/http/http.h"
#include "lakemount/store/checksum.h"

struct lm_store; /* an lm_shared; safe on any thread */

/* properties has Iceberg's names: s3.endpoint, s3.region, s3.access-key-id, s3.profile-name,
 * s3.anonymous, s3.path-style-access and so on. Makes no request, and needs no credentials until
 * S3 is used. */
enum lm_code lm_store_new(struct lm_http *http, GHashTable *properties, struct lm_store **store,
                          struct lm_error *err);

/* A view that reaches local files only below directories, symlinks resolved, and gives LM_DENIED
 * for others. The list ends with NULL, and may be empty. */
struct lm_store *lm_store_confine(struct lm_store *store, const char *const *directories);

/* The time by the store's clock, once S3 has answered; until then, and if the two differ by less
 * than a minute, by this machine's. */
int64_t lm_store_now_ms(const struct lm_store *store);
int64_t lm_store_clock_ahead_ms(const struct lm_store *store);

struct lm_unsigned_request {
    const char *method;
    const char *url;
    const char *region;
    const char *const *headers; /* "Name: value", ending with NULL */
    const char *body;           /* the XML of DeleteObjects; else NULL */
};

/* A catalog that grants access to S3. Its functions may block, and any of them may be NULL. */
struct lm_vendor {
    /* Asks again for the S3 properties; gives a new map. */
    enum lm_code (*renew)(void *context, GHashTable **properties, struct lm_error *err);
    void *context;
    void (*release)(void *context);
    /* Signs each attempt, in place of keys, on many threads at once. Adds allocated "Name: value"
     * lines to headers, which replace the request's of the same name. LM_DENIED is a refusal. */
    enum lm_code (*sign)(void *context, const struct lm_unsigned_request *request,
                         GPtrArray *headers, struct lm_error *err);
    /* The directory that the grant is for; copied; may be NULL. Once a request outside it has been
     * denied, such requests use the mount's own keys. */
    const char *scope;
};

/* A view whose S3 locations that start with prefix use properties over the store's own; the
 * longest prefix wins. Takes vendor's context, and renews keys when they expire. */
enum lm_code lm_store_vend(struct lm_store *store, const char *prefix, GHashTable *properties,
                           struct lm_vendor vendor, struct lm_store **view, struct lm_error *err);

struct lm_object_info {
    uint64_t size;
    int64_t mtime_ms;
    char version[128]; /* the ETag, or a local file's identity; changes with the content */
};

/* info may be NULL. LM_NOT_FOUND is for a missing object only: a missing bucket is LM_IO.
 * LM_CORRUPT if the object is longer than limit. */
enum lm_code lm_store_get(struct lm_store *store, const char *location, size_t limit,
                          GString **content, struct lm_object_info *info, struct lm_error *err);
enum lm_code lm_store_stat(struct lm_store *store, const char *location,
                           struct lm_object_info *info, struct lm_error *err);

struct lm_listed {
    const char *name; /* relative to the directory listed; no trailing slash */
    bool is_directory;
    struct lm_object_info info;
    const char *location; /* only from lm_store_list_all: the object's, exactly as it is stored */
};

/* Returns false to end the listing. */
typedef bool (*lm_list_visitor)(void *context, const struct lm_listed *listed);

/* Visits, over every page, the direct children of directory whose names start with name_prefix.
 * A missing directory is empty. */
enum lm_code lm_store_list(struct lm_store *store, const char *directory, const char *name_prefix,
                           lm_list_visitor visit, void *context, struct lm_error *err);

/* Visits every object below directory, at any depth and in any order, holding one page at a time.
 * The visitor may delete. Local symlinks and special files are neither visited nor followed. An S3
 * key that ends in a slash, as tools write to mark a directory, is visited as a directory. A
 * time that the store does not give is INT64_MAX. */
enum lm_code lm_store_list_all(struct lm_store *store, const char *directory, lm_list_visitor visit,
                               void *context, struct lm_error *err);

/* Writes appear whole, are durable on return, and carry a checksum that the store verifies. */
enum lm_code lm_store_put(struct lm_store *store, const char *location, const void *bytes,
                          size_t length, struct lm_error *err);
/* Only if absent. LM_EXISTS if another writer's object is there. After a lost reply it reads the
 * object back, and gives LM_UNKNOWN when that does not settle it. */
enum lm_code lm_store_create(struct lm_store *store, const char *location, const void *bytes,
                             size_t length, struct lm_error *err);
/* Proves, once per bucket, that lm_store_create refuses an existing object, with a scratch object
 * in directory. LM_UNSUPPORTED if the store ignores the condition. */
enum lm_code lm_store_prove_create(struct lm_store *store, const char *directory,
                                   struct lm_error *err);

/* The first size bytes of fd. */
struct lm_upload_source {
    int fd;
    uint64_t size;
    _Atomic uint64_t *progress;          /* gets the bytes sent added; may be NULL */
    const struct lm_checksum *checksums; /* of its first parts, if they are already known */
    size_t checksum_count;
};

/* In parallel parts if large. */
enum lm_code lm_store_upload(struct lm_store *store, const char *location,
                             const struct lm_upload_source *source, struct lm_error *err);
/* Also drops unfinished multipart uploads to location. A missing object is fine. */
enum lm_code lm_store_delete(struct lm_store *store, const char *location, struct lm_error *err);
/* The same for many, in parallel. A failure is LM_IO. */
enum lm_code lm_objects_delete(struct lm_store *store, GPtrArray *locations, struct lm_error *err);

/* failure is NULL if locations[index] is gone, or was never there. Calls come one at a time. */
typedef void (*lm_deletion_report)(void *context, size_t index, const struct lm_error *failure);

/* Deletes in parallel batches, and gives LM_OK only if every object is gone. One that is refused
 * does not stop the others; a failing store does, and the rest then get no report. A location is
 * refused with LM_DENIED unless it is below root, with no ".." and no local symlink after root.
 * report may be NULL. */
enum lm_code lm_store_delete_many(struct lm_store *store, const char *root,
                                  const char *const *locations, size_t count,
                                  lm_deletion_report report, void *context, struct lm_error *err);
/* Removes each local directory at or below directory that holds no file and was last changed
 * before before_ms. Follows no symlink below directory. S3 has no directories. */
enum lm_code lm_store_remove_empty_directories(struct lm_store *store, const char *directory,
                                               int64_t before_ms, struct lm_error *err);

/* A multipart upload that was neither completed nor aborted. Its parts are billed. */
struct lm_unfinished_upload {
    const char *location;
    const char *id;
    int64_t started_ms; /* INT64_MAX if the store does not say */
};

/* Returns false to end the listing. It may abort the upload. */
typedef bool (*lm_upload_visitor)(void *context, const struct lm_unfinished_upload *upload);

/* Visits those below directory. LM_DENIED or LM_UNSUPPORTED if the store won't list them. A local
 * store has none: what a crash leaves there is a file that lm_store_list_all shows. */
enum lm_code lm_store_list_uploads(struct lm_store *store, const char *directory,
                                   lm_upload_visitor visit, void *context, struct lm_error *err);
/* One that has meanwhile ended is fine. */
enum lm_code lm_store_abort_upload(struct lm_store *store,
                                   const struct lm_unfinished_upload *upload, struct lm_error *err);

/* Opens a local regular file for reading, within the store's confinement. */
enum lm_code lm_store_open_local(struct lm_store *store, const char *location, int *fd,
                                 struct lm_error *err);

/* A ranged read of an S3 object. The caller owns it, and keeps it and what it points to alive
 * until done. Callbacks run on a transfer thread, never inside a call below, and must not block. */
struct lm_range_read {
    const char *location;
    uint64_t object_size; /* an object of another length fails with LM_CORRUPT */
    uint64_t offset;
    uint64_t length;
    char version[128]; /* required of the object if set; else filled before the first data */
    bool urgent;       /* someone waits: goes before read-ahead in the queue */
    /* The next bytes, in order and once each: a broken transfer resumes where it stopped. */
    void (*data)(struct lm_range_read *read, const void *bytes, size_t length);
    /* Called exactly once; err is NULL on success. */
    void (*done)(struct lm_range_read *read, const struct lm_error *err);
    uint64_t ticket; /* set by lm_store_read_start before any callback */
};

/* Never blocks, even when credentials need renewing. */
void lm_store_read_start(struct lm_store *store, struct lm_range_read *read);
/* These never block, and do nothing if the read has finished. A cancelled read still gets done. */
void lm_store_read_hurry(struct lm_store *store, uint64_t ticket);
void lm_store_read_cancel(struct lm_store *store, uint64_t ticket);
