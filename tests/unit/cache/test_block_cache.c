/* The test plays the store, so that it decides when bytes arrive. Its definitions of the store's
 * functions keep the linker from taking the real ones. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <string.h>

#include "cache/blocks/block.h"
#include "lakemount/cache/source.h"

#define SIZE (1024 * LM_MIB + 77)

enum {
    MAX_REQUESTS = 4096,
    PATIENCE_MS = 30000
};

struct request {
    struct lm_range_read *read; /* NULL once done */
    uint64_t sent;
    bool urgent;
    bool cancelled;
};

struct answer {
    uint64_t offset;
    size_t length;
    bool right;
    enum lm_code code;
    atomic_bool abandoned;
    atomic_int replies;
};

static struct request requests[MAX_REQUESTS];
static atomic_size_t request_count;
static struct lm_budget budget;
static struct lm_cache *cache;

void lm_store_read_start(G_GNUC_UNUSED struct lm_store *store, struct lm_range_read *read)
{
    read->ticket = request_count;
    g_assert(read->ticket < MAX_REQUESTS);
    requests[read->ticket] = (struct request){.read = read, .urgent = read->urgent};
    request_count++;
}

void lm_store_read_hurry(G_GNUC_UNUSED struct lm_store *store, uint64_t ticket)
{
    requests[ticket].urgent = true;
}

void lm_store_read_cancel(G_GNUC_UNUSED struct lm_store *store, uint64_t ticket)
{
    requests[ticket].cancelled = true;
}

enum lm_code lm_store_get(G_GNUC_UNUSED struct lm_store *store, const char *location,
                          G_GNUC_UNUSED size_t limit, G_GNUC_UNUSED GString **content,
                          G_GNUC_UNUSED struct lm_object_info *info, struct lm_error *err)
{
    return lm_fail(err, LM_NOT_FOUND, "%s", location);
}

enum lm_code lm_store_open_local(G_GNUC_UNUSED struct lm_store *store, const char *location,
                                 G_GNUC_UNUSED int *fd, struct lm_error *err)
{
    return lm_fail(err, LM_NOT_FOUND, "%s", location);
}

static char byte_at(uint64_t offset)
{
    return (char)(offset ^ offset >> 9 ^ offset >> 17);
}

static void deliver(size_t ticket, const char *version, uint64_t length)
{
    struct request *request = &requests[ticket];
    g_strlcpy(request->read->version, version, sizeof request->read->version);
    for (uint64_t end = request->sent + length; request->sent < end;) {
        char piece[10007];
        size_t count = MIN(sizeof piece, end - request->sent);
        for (size_t i = 0; i < count; i++)
            piece[i] = byte_at(request->read->offset + request->sent++);
        request->read->data(request->read, piece, count);
    }
}

static void end_request(size_t ticket, enum lm_code code)
{
    struct lm_error err = {.code = code};
    struct lm_range_read *read = g_steal_pointer(&requests[ticket].read);
    read->done(read, code == LM_OK ? NULL : &err);
}

static void complete(size_t ticket, const char *version)
{
    deliver(ticket, version, requests[ticket].read->length - requests[ticket].sent);
    end_request(ticket, LM_OK);
}

static void on_reply(void *context, const struct iovec *parts, int count,
                     const struct lm_error *err)
{
    struct answer *answer = context;
    uint64_t offset = answer->offset;
    answer->right = true;
    for (int part = 0; part < count; part++)
        for (size_t i = 0; i < parts[part].iov_len; i++)
            answer->right &= ((const char *)parts[part].iov_base)[i] == byte_at(offset++);
    answer->right &= offset == MIN(answer->offset + answer->length, SIZE);
    answer->code = err ? err->code : LM_OK;
    answer->replies++;
}

static bool is_abandoned(void *context)
{
    return ((struct answer *)context)->abandoned;
}

static void ask(struct lm_reader *reader, uint64_t offset, size_t length, struct answer *answer)
{
    *answer = (struct answer){.offset = offset, .length = length};
    lm_reader_read(reader, offset, length, on_reply, is_abandoned, answer);
}

static void expect(struct answer *answer, enum lm_code code)
{
    for (int waited = 0; answer->replies == 0 && waited < PATIENCE_MS; waited++)
        g_usleep(1000);
    assert_int_equal(answer->replies, 1);
    assert_int_equal(answer->code, code);
    assert_true(code != LM_OK || answer->right);
}

static struct lm_reader *open_object(uint64_t identity)
{
    char location[] = "s3://bucket/object";
    struct lm_reader *reader;
    struct lm_error err;
    struct lm_object object = {.location = location, .size = SIZE, .identity = identity};
    assert_int_equal(lm_reader_open(cache, NULL, &object, NULL, 0, 0, &reader, &err), LM_OK);
    return reader;
}

static uint64_t bytes_under_way(void)
{
    uint64_t bytes = 0;
    for (size_t ticket = 0; ticket < request_count; ticket++)
        bytes += requests[ticket].read ? requests[ticket].read->length : 0;
    return bytes;
}

static int set_up(void **state)
{
    struct lm_error err;
    request_count = 0;
    budget = (struct lm_budget){.limit = 1024 * LM_MIB};
    assert_int_equal(lm_cache_new(&(struct lm_cache_options){.budget = &budget}, &cache, &err),
                     LM_OK);
    *state = open_object(0);
    return 0;
}

static int tear_down(void **state)
{
    lm_reader_close(*state);
    for (size_t ticket = 0; ticket < request_count; ticket++)
        if (requests[ticket].read)
            end_request(ticket, LM_CANCELLED);
    lm_cache_free(cache);
    return 0;
}

static void readers_share_a_request_and_are_answered_as_it_arrives(void **state)
{
    struct lm_reader *other = open_object(0);
    struct answer whole, part, again;
    assert_int_equal(request_count, 0);
    ask(*state, 10, 3 * LM_BLOCK_SIZE, &whole);
    ask(other, LM_BLOCK_SIZE - 5, 10, &part);
    deliver(0, "v1", 2 * LM_BLOCK_SIZE);
    expect(&part, LM_OK);
    assert_int_equal(whole.replies, 0);
    complete(0, "v1");
    expect(&whole, LM_OK);
    ask(other, 0, 100, &again);
    assert_int_equal(again.replies, 1);
    expect(&again, LM_OK);
    assert_int_equal(request_count, 1);
    lm_reader_close(other);
}

static void a_read_is_short_only_at_the_end(void **state)
{
    struct answer answer;
    ask(*state, SIZE - 50, 4096, &answer);
    complete(0, "v1");
    expect(&answer, LM_OK);
    ask(*state, SIZE, 4096, &answer);
    expect(&answer, LM_OK);
    ask(*state, 0, 4096, &answer);
    deliver(1, "v1", 100);
    end_request(1, LM_OK);
    expect(&answer, LM_IO);
}

static void requests_that_start_together_must_agree_on_the_version(void **state)
{
    struct answer first, second, later;
    ask(*state, 0, 4096, &first);
    ask(*state, 100 * LM_MIB, 4096, &second);
    complete(0, "v1");
    ask(*state, 200 * LM_MIB, 4096, &later);
    assert_string_equal(requests[2].read->version, "v1");
    complete(1, "v2");
    complete(2, "v1");
    expect(&first, LM_OK);
    expect(&second, LM_CORRUPT);
    expect(&later, LM_OK);
}

static void the_version_outlives_every_handle_and_block(void **state)
{
    struct answer answer;
    ask(*state, 0, 4096, &answer);
    deliver(0, "v1", 1);
    end_request(0, LM_IO);
    expect(&answer, LM_IO);
    lm_reader_close(*state);
    g_usleep(20000);
    *state = open_object(0);
    ask(*state, 0, 4096, &answer);
    complete(1, "v2");
    expect(&answer, LM_CORRUPT);
}

static void a_failure_is_repeated_to_its_handle_but_not_to_a_new_one(void **state)
{
    struct answer answer;
    ask(*state, 0, 4096, &answer);
    end_request(0, LM_NOT_FOUND);
    ask(*state, 0, 4096, &(struct answer){0});
    assert_int_equal(request_count, 1);
    expect(&answer, LM_IO);

    g_usleep(10);
    struct lm_reader *other = open_object(0);
    ask(other, 0, 4096, &answer);
    complete(1, "v1");
    expect(&answer, LM_OK);
    lm_reader_close(other);
}

static void an_abandoned_read_ends_and_leaves_the_others(void **state)
{
    struct answer abandoned, patient;
    ask(*state, 0, 4096, &abandoned);
    ask(*state, 0, 4096, &patient);
    abandoned.abandoned = true;
    expect(&abandoned, LM_CANCELLED);
    complete(0, "v1");
    expect(&patient, LM_OK);
    assert_int_equal(abandoned.replies, 1);
}

static void closing_cancels_read_ahead_unless_a_new_reader_wants_it(void **state)
{
    struct answer answer;
    ask(*state, 0, LM_MIB, &answer);
    complete(0, "v1");
    expect(&answer, LM_OK);
    assert_true(request_count > 2);
    assert_false(requests[1].urgent);
    lm_reader_close(*state);
    assert_true(requests[1].cancelled);

    size_t resent = request_count;
    *state = open_object(0);
    ask(*state, requests[1].read->offset, 4096, &answer);
    assert_true(requests[1].urgent);
    end_request(1, LM_CANCELLED);
    complete(resent, "v1");
    expect(&answer, LM_OK);
}

static void reads_wait_for_memory_that_metadata_has_taken(G_GNUC_UNUSED void **state)
{
    enum {
        READERS = 24
    };
    struct lm_reader *readers[READERS];
    struct answer answers[READERS];
    budget.metadata = budget.limit;
    for (size_t i = 0; i < READERS; i++)
        ask(readers[i] = open_object(i), 0, LM_MIB, &answers[i]);
    size_t ticket = 0;
    for (size_t i = 0; i < READERS; i++) {
        for (int waited = 0; answers[i].replies == 0 && waited < PATIENCE_MS; waited++) {
            assert_true(bytes_under_way() <= 9 * LM_MIB);
            if (ticket < request_count)
                complete(ticket++, "v1");
            else
                g_usleep(1000);
        }
        expect(&answers[i], LM_OK);
        lm_reader_close(readers[i]);
    }
}

static void hundreds_of_streams_each_get_read_ahead(G_GNUC_UNUSED void **state)
{
    enum {
        READERS = 200
    };
    static struct lm_reader *readers[READERS];
    static struct answer answers[READERS][3];
    for (size_t i = 0; i < READERS; i++) {
        readers[i] = open_object(i);
        size_t before = request_count;
        for (size_t read = 0; read < 3; read++)
            ask(readers[i], read * 128 * LM_KIB, 128 * LM_KIB, &answers[i][read]);
        assert_true(request_count > before + 3);
        for (size_t read = 0; read < 3; read++) {
            end_request(before + read, LM_IO);
            expect(&answers[i][read], LM_IO);
        }
    }
    for (size_t i = 0; i < READERS; i++)
        lm_reader_close(readers[i]);
}

static void erased_bytes_are_not_served(void **state)
{
    struct answer answer, under_way;
    ask(*state, 0, 4096, &answer);
    complete(0, "v1");
    expect(&answer, LM_OK);
    ask(*state, 100 * LM_MIB, 4096, &under_way);
    lm_cache_erase(cache, (const char *[]){"s3://bucket/object"}, 1);
    complete(1, "v1");
    expect(&under_way, LM_OK);
    ask(*state, 0, 4096, &answer);
    expect(&answer, LM_IO);
    for (size_t i = 0; i < 2; i++) {
        struct lm_reader *other = open_object(0);
        ask(other, i * 100 * LM_MIB, 4096, &answer);
        assert_int_equal(request_count, 3 + i);
        end_request(2 + i, LM_NOT_FOUND);
        expect(&answer, LM_IO);
        lm_reader_close(other);
        g_usleep(10);
    }
}

static struct lm_byte_source open_source(void)
{
    char location[] = "s3://bucket/object";
    struct lm_object object = {.location = location, .size = SIZE};
    struct lm_byte_source source;
    struct lm_error err;
    assert_int_equal(lm_cache_source_open(cache, NULL, &object, &source, &err), LM_OK);
    return source;
}

struct source_read {
    struct lm_byte_source source;
    struct lm_span span;
    atomic_bool ended;
    bool right;
};

static void *read_in_pieces(void *context)
{
    struct source_read *read = context;
    struct lm_error err;
    read->right = true;
    for (uint64_t at = read->span.start; at < read->span.end; at += LM_BLOCK_SIZE) {
        char piece[LM_BLOCK_SIZE];
        read->right &=
            lm_source_read_exactly(read->source, at, piece, sizeof piece, &err) == LM_OK &&
            piece[777] == byte_at(at + 777);
    }
    read->ended = true;
    return NULL;
}

/* Answers each request, with bytes only as far as span needs. Returns the bytes asked for so far.
 */
static uint64_t read_source(struct lm_byte_source source, struct lm_span span)
{
    struct source_read read = {.source = source, .span = span};
    pthread_t thread;
    pthread_create(&thread, NULL, read_in_pieces, &read);
    for (int waited = 0; !read.ended && waited < PATIENCE_MS; waited++) {
        for (size_t ticket = 0; ticket < request_count; ticket++) {
            const struct request *request = &requests[ticket];
            uint64_t end = MIN(request->read->offset + request->read->length, span.end);
            if (end > request->read->offset + request->sent)
                deliver(ticket, "v1", end - request->read->offset - request->sent);
        }
        g_usleep(1000);
    }
    pthread_join(thread, NULL);
    assert_true(read.right);
    return bytes_under_way();
}

static void a_source_fetches_only_what_is_read_or_expected(G_GNUC_UNUSED void **state)
{
    struct lm_byte_source source = open_source();
    assert_int_equal(read_source(source, (struct lm_span){0, LM_MIB}), LM_MIB);
    lm_source_expect(source, 8 * LM_MIB, 5 * LM_MIB);
    assert_int_equal(bytes_under_way(), 6 * LM_MIB);
    lm_source_expect(source, 16 * LM_MIB, 900 * LM_MIB);
    uint64_t first_window = bytes_under_way();
    assert_in_range(first_window, 10 * LM_MIB, 64 * LM_MIB);
    assert_in_range(read_source(source, (struct lm_span){16 * LM_MIB, 17 * LM_MIB}),
                    first_window + 1, 64 * LM_MIB);
    lm_cache_source_close(source);
    assert_true(requests[request_count - 1].cancelled);
}

static void a_source_can_fetch_neighbouring_ranges_with_one_request(G_GNUC_UNUSED void **state)
{
    struct lm_byte_source source = open_source();
    lm_cache_source_prefer_few_requests(source);
    for (uint64_t column = 0; column < 20; column++)
        lm_source_expect(source, LM_MIB + column * 3 * LM_MIB, 3 * LM_MIB);
    assert_int_equal(read_source(source, (struct lm_span){LM_MIB, 2 * LM_MIB}), 60 * LM_MIB);
    assert_int_equal(request_count, 1);
    lm_cache_source_close(source);
}

int main(void)
{
#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)
    const struct CMUnitTest tests[] = {
        TEST(readers_share_a_request_and_are_answered_as_it_arrives),
        TEST(a_read_is_short_only_at_the_end),
        TEST(requests_that_start_together_must_agree_on_the_version),
        TEST(the_version_outlives_every_handle_and_block),
        TEST(a_failure_is_repeated_to_its_handle_but_not_to_a_new_one),
        TEST(an_abandoned_read_ends_and_leaves_the_others),
        TEST(closing_cancels_read_ahead_unless_a_new_reader_wants_it),
        TEST(hundreds_of_streams_each_get_read_ahead),
        TEST(reads_wait_for_memory_that_metadata_has_taken),
        TEST(erased_bytes_are_not_served),
        TEST(a_source_fetches_only_what_is_read_or_expected),
        TEST(a_source_can_fetch_neighbouring_ranges_with_one_request),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
