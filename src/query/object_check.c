#include "query/object_check.h"

#include <errno.h>
#include <inttypes.h>
#include <openssl/evp.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/location.h"
#include "lakemount/base/text.h"
#include "lakemount/base/thread.h"
#include "lakemount/format/parquet/footer.h"

enum {
    CHUNK_SIZE = 4 << 20,
    MAGIC_LIMIT = 4,
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(EVP_MD_CTX, EVP_MD_CTX_free)

/* One version of an object, read a range at a time. */
struct source {
    struct lm_range_read read; /* first, for the callbacks */
    struct lm_store *store;
    int fd; /* of a local object; else -1 */
    uint8_t *cursor;
    pthread_mutex_t lock; /* guards finished and failure */
    pthread_cond_t changed;
    bool finished;
    struct lm_error failure;
};

static void source_clear(struct source *source)
{
    lm_close_variable(&source->fd);
    pthread_mutex_destroy(&source->lock);
    pthread_cond_destroy(&source->changed);
}

static void on_data(struct lm_range_read *read, const void *bytes, size_t length)
{
    struct source *source = (struct source *)read;
    source->cursor = mempcpy(source->cursor, bytes, length);
}

static void on_done(struct lm_range_read *read, const struct lm_error *err)
{
    struct source *source = (struct source *)read;
    LM_LOCKED(&source->lock);
    if (err)
        source->failure = *err;
    source->finished = true;
    pthread_cond_signal(&source->changed);
}

static bool wait_briefly(struct source *source)
{
    LM_LOCKED(&source->lock);
    if (!source->finished)
        lm_cond_wait_ms(&source->changed, &source->lock, LM_CANCEL_POLL_MS);
    return source->finished;
}

static enum lm_code read_remote(struct source *source, uint64_t offset, size_t length,
                                uint8_t *buffer, struct lm_error *err)
{
    source->read.offset = offset;
    source->read.length = length;
    source->cursor = buffer;
    source->finished = false;
    lm_store_read_start(source->store, &source->read);
    while (!wait_briefly(source)) {
        if (lm_cancelled())
            lm_store_read_cancel(source->store, source->read.ticket);
    }
    if (source->failure.code != LM_OK)
        *err = source->failure;
    return source->failure.code;
}

static enum lm_code read_range(struct source *source, uint64_t offset, size_t length,
                               uint8_t *buffer, struct lm_error *err)
{
    if (lm_cancelled())
        return lm_fail(err, LM_CANCELLED, "interrupted");
    if (source->fd < 0)
        return read_remote(source, offset, length, buffer, err);
    for (size_t done = 0; done < length;) {
        ssize_t got = pread(source->fd, buffer + done, length - done, (off_t)(offset + done));
        if (got < 0 && errno != EINTR)
            return lm_fail_errno(err, errno, "%s", source->read.location);
        if (got == 0)
            return lm_fail(err, LM_CORRUPT, "%s shrank while being read", source->read.location);
        done += MAX(got, 0);
    }
    return LM_OK;
}

struct scan {
    uint8_t head[MAGIC_LIMIT];
    uint8_t digest[32];
};

static enum lm_code scan_whole(struct source *source, struct scan *scan, struct lm_error *err)
{
    uint64_t size = source->read.object_size;
    g_autofree uint8_t *buffer = g_malloc(MIN(size, CHUNK_SIZE));
    g_autoptr(EVP_MD_CTX) hash = EVP_MD_CTX_new();
    if (!hash || !EVP_DigestInit_ex(hash, EVP_sha256(), NULL))
        return lm_fail(err, LM_IO, "libcrypto has no SHA-256");
    for (uint64_t offset = 0; offset < size; offset += CHUNK_SIZE) {
        size_t length = MIN(size - offset, CHUNK_SIZE);
        LM_TRY(read_range(source, offset, length, buffer, err));
        if (offset == 0)
            memcpy(scan->head, buffer, MIN(length, MAGIC_LIMIT));
        EVP_DigestUpdate(hash, buffer, length);
    }
    EVP_DigestFinal_ex(hash, scan->digest, NULL);
    return LM_OK;
}

/* LM_INVALID is a fault of the file; anything else, of reading it. */
static enum lm_code check_footer(struct source *source, const struct scan *scan, int64_t rows,
                                 struct lm_error *err)
{
    uint64_t size = source->read.object_size;
    uint8_t tail[LM_PARQUET_TAIL_BYTES] = {0};
    if (size >= sizeof tail)
        LM_TRY(read_range(source, size - sizeof tail, sizeof tail, tail, err));
    size_t length = 0;
    LM_TRY(lm_parquet_locate(scan->head, tail, size, &length, err));
    uint64_t offset = size - sizeof tail - length;
    g_autofree uint8_t *bytes = g_malloc(length);
    if (length > 0)
        LM_TRY(read_range(source, offset, length, bytes, err));
    struct lm_parquet_footer *footer = NULL;
    LM_TRY(lm_parquet_parse(bytes, length, offset, &footer, err));
    int64_t found = footer->rows;
    lm_parquet_footer_free(footer);
    if (rows >= 0 && found != rows)
        return lm_fail(err, LM_INVALID, "has %" PRId64 " rows, but %" PRId64 " were recorded",
                       found, rows);
    return LM_OK;
}

static const char *magic_of(enum lm_file_format format)
{
    switch (format) {
    case LM_FORMAT_ORC:
        return "ORC";
    case LM_FORMAT_AVRO:
        return "Obj\x01";
    case LM_FORMAT_PUFFIN:
        return "PFA1";
    default:
        return "";
    }
}

static const char *check_content(struct source *source, const struct lm_expected_object *expected,
                                 struct lm_error *err)
{
    struct scan scan = {0};
    if (scan_whole(source, &scan, err) != LM_OK)
        return "unreadable";
    if (expected->sha256) {
        g_autofree char *digest = lm_text_hex(scan.digest, sizeof scan.digest);
        if (g_ascii_strcasecmp(digest, expected->sha256) == 0)
            return NULL;
        lm_fail(err, LM_CORRUPT, "has SHA-256 %s, but %s was published", digest, expected->sha256);
        return "checksum";
    }
    if (expected->format == LM_FORMAT_PARQUET) {
        enum lm_code code = check_footer(source, &scan, expected->rows, err);
        if (code != LM_OK)
            return code == LM_INVALID ? "format" : "unreadable";
    }
    const char *magic = magic_of(expected->format);
    if (memcmp(scan.head, magic, strlen(magic)) != 0) {
        lm_fail(err, LM_CORRUPT, "does not begin as %s files do",
                lm_file_format_name(expected->format));
        return "format";
    }
    return NULL;
}

const char *lm_object_check(struct lm_store *store, const struct lm_expected_object *expected,
                            bool deep, struct lm_error *err)
{
    struct lm_object_info info;
    enum lm_code code = lm_store_stat(store, expected->location, &info, err);
    if (code == LM_NOT_FOUND) {
        lm_fail(err, code, "is not in the store");
        return "missing";
    }
    if (code != LM_OK)
        return "unreadable";
    if (expected->size >= 0 && info.size != (uint64_t)expected->size) {
        lm_fail(err, LM_CORRUPT, "has %" PRIu64 " bytes, but %" PRId64 " were recorded", info.size,
                expected->size);
        return "size";
    }
    if (!deep)
        return NULL;

    __attribute__((cleanup(source_clear))) struct source source = {
        .read = {.location = expected->location,
                 .object_size = info.size,
                 .data = on_data,
                 .done = on_done},
        .store = store,
        .fd = -1,
        .lock = PTHREAD_MUTEX_INITIALIZER,
    };
    lm_cond_init(&source.changed);
    if (lm_location_is_local(expected->location) &&
        lm_store_open_local(store, expected->location, &source.fd, err) != LM_OK)
        return "unreadable";
    return check_content(&source, expected, err);
}
