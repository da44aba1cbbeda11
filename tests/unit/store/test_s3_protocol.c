/* The HTTP loop and the S3 client, against answers that a sound store never gives. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lakemount/base/thread.h"
#include "lakemount/store/store.h"
#include "scripted_server.h"

static struct scripted_server *server;
static struct lm_http *http;
static struct lm_store *store;
static struct lm_error err;

static int tear_down(void **state G_GNUC_UNUSED)
{
    g_clear_pointer(&http, lm_http_free);
    g_clear_pointer(&store, lm_unref);
    g_clear_pointer(&server, scripted_server_stop);
    return 0;
}

static GHashTable *keys_named(const char *access_key)
{
    GHashTable *properties = lm_properties_new();
    lm_properties_set(properties, "s3.access-key-id", access_key);
    lm_properties_set(properties, "s3.secret-access-key", "secret");
    lm_properties_set(properties, "s3.session-token", "hunter2");
    return properties;
}

static void start(int64_t timeout_ms, const char *const *answers)
{
    tear_down(NULL);
    server = scripted_server_start(answers);
    g_autoptr(GHashTable) properties = keys_named("own");
    lm_properties_set(properties, "s3.endpoint", scripted_server_url(server));
    assert_int_equal(lm_http_new(properties, timeout_ms, &http, &err), LM_OK);
    assert_int_equal(lm_store_new(http, properties, &store, &err), LM_OK);
}

#define SCRIPT(...)                                                                                \
    do {                                                                                           \
        static const char *const answers[] = {__VA_ARGS__, NULL};                                  \
        start(60000, answers);                                                                     \
    } while (0)
#define REFUSAL(status, code) (#status "\n\n<Error><Code>" code "</Code></Error>")
#define OBJECT(body) "200\nETag: \"a\"\n\n" body
#define PART(etag, range, body) "206\nETag: " etag "\nContent-Range: bytes " range "\n\n" body
/* Two bytes of the six at offset 2, and then the connection breaks. */
#define BROKEN_PART "206\nETag: a\nContent-Length: 6\nContent-Range: bytes 2-7/10\n\n23"
#define PAGE(content) "200\n\n<ListBucketResult>" content "</ListBucketResult>"
#define EXPLAINED(message)                                                                         \
    ("403\n\n<Error><Code>AccessDenied</Code><Message>" message "</Message></Error>")
#define MORE(token)                                                                                \
    "<IsTruncated>true</IsTruncated><NextContinuationToken>" token "</NextContinuationToken>"
#define ENTRY(key) "<Contents><Key>" key "</Key><Size>1</Size></Contents>"

static void assert_sent(size_t index, const char *words)
{
    if (!strstr(scripted_server_request(server, index), words))
        fail_msg("no '%s' in: %s", words, scripted_server_request(server, index));
}

static void await_requests(size_t count)
{
    for (int i = 0; i < 60000 && scripted_server_count(server) < count; i++)
        g_usleep(1000);
    assert_int_equal(scripted_server_count(server), count);
}

static enum lm_code send_plain(const char *method, const char *header, long *status)
{
    struct lm_http_request request = {.method = method,
                                      .url = scripted_server_url(server),
                                      .headers = (const char *[]){header, NULL},
                                      .response_limit = 10,
                                      .idempotent = strcmp(method, "GET") == 0};
    LM_SCOPED_RESPONSE struct lm_http_response response = {0};
    LM_TRY(lm_http_send(http, &request, &response, &err));
    *status = response.status;
    return LM_OK;
}

static void a_write_is_never_sent_twice(void **state G_GNUC_UNUSED)
{
    long status = 0;
    SCRIPT("503", SCRIPT_HANG_UP, "200", SCRIPT_HANG_UP, "503", "429", "201");
    assert_int_equal(send_plain("GET", NULL, &status), LM_OK);
    assert_int_equal(status, 200);
    /* An open connection is at hand, on which curl would repeat the request by itself. */
    assert_int_equal(send_plain("POST", NULL, &status), LM_UNKNOWN);
    assert_int_equal(send_plain("POST", NULL, &status), LM_OK);
    assert_int_equal(status, 503);
    assert_int_equal(send_plain("POST", NULL, &status), LM_OK);
    assert_int_equal(status, 201);
}

static void requests_and_answers_are_bounded(void **state G_GNUC_UNUSED)
{
    long status = 0;
    SCRIPT("200\n\n0123456789x");
    assert_int_equal(send_plain("GET", NULL, &status), LM_CORRUPT);
    assert_int_equal(send_plain("GET", "A: hunter2\r\nB: 2", &status), LM_INVALID);
    assert_null(strstr(err.text, "hunter2"));
    assert_int_equal(scripted_server_count(server), 1);
}

struct reader {
    struct lm_range_read read;
    char bytes[16];
    size_t length;
    enum lm_code code;
    atomic_bool finished;
};

static void on_data(struct lm_range_read *read, const void *bytes, size_t length)
{
    struct reader *reader = (struct reader *)read;
    memcpy(reader->bytes + reader->length, bytes, length);
    reader->length += length;
}

static void on_done(struct lm_range_read *read, const struct lm_error *failure)
{
    struct reader *reader = (struct reader *)read;
    reader->code = failure ? failure->code : LM_OK;
    atomic_store(&reader->finished, true);
}

static void begin_read(struct reader *reader, const char *location)
{
    *reader = (struct reader){.read = {.location = location,
                                       .object_size = 10,
                                       .offset = 2,
                                       .length = 6,
                                       .data = on_data,
                                       .done = on_done}};
    lm_store_read_start(store, &reader->read);
}

static enum lm_code await_read(struct reader *reader)
{
    for (int i = 0; i < 90000 && !atomic_load(&reader->finished); i++)
        g_usleep(1000);
    assert_true(atomic_load(&reader->finished));
    return reader->code;
}

static void assert_read(enum lm_code code, const char *bytes)
{
    static struct reader reader;
    begin_read(&reader, "s3://b/k");
    assert_int_equal(await_read(&reader), code);
    assert_string_equal(reader.bytes, bytes);
}

static void a_range_resumes_with_each_byte_once(void **state G_GNUC_UNUSED)
{
    SCRIPT(BROKEN_PART, REFUSAL(200, "InternalError"), PART("a", "3-5/10", "345"),
           OBJECT("0123456789"));
    assert_read(LM_OK, "234567");
    assert_sent(1, "Range: bytes=4-7");
    assert_sent(3, "Range: bytes=6-7");
}

static void a_range_of_another_object_is_refused(void **state G_GNUC_UNUSED)
{
    SCRIPT(BROKEN_PART, PART("b", "4-7/10", "wxyz"), PART("a", "2-7/11", "234567"),
           PART("a", "3-8/10", "345678"), PART("a", "2-7/*", "234567"), OBJECT("012"), OBJECT(""),
           REFUSAL(416, "InvalidRange"), REFUSAL(404, "NoSuchKey"));
    assert_read(LM_CORRUPT, "23");
    assert_read(LM_CORRUPT, "");
    assert_read(LM_IO, "");
    assert_read(LM_IO, "");
    for (int i = 0; i < 3; i++)
        assert_read(LM_CORRUPT, "");
    assert_read(LM_NOT_FOUND, "");
}

static void a_hurried_read_passes_read_ahead(void **state G_GNUC_UNUSED)
{
    enum {
        RUNNING = 192,
        COUNT = 200
    };
    static const char *answers[COUNT + 1];
    static struct reader readers[COUNT];
    for (size_t i = 0; i < COUNT; i++)
        answers[i] = i == RUNNING ? PART("a", "2-7/10", "234567") : SCRIPT_SILENCE;
    start(600000, answers);
    for (size_t i = 0; i < RUNNING; i++)
        begin_read(&readers[i], "s3://b/ahead");
    await_requests(RUNNING);
    for (size_t i = RUNNING; i < COUNT; i++)
        begin_read(&readers[i], "s3://b/queued");
    lm_store_read_hurry(store, readers[COUNT - 1].read.ticket);
    assert_int_equal(await_read(&readers[COUNT - 1]), LM_OK);
    lm_store_read_cancel(store, readers[COUNT - 1].read.ticket);
    lm_store_read_cancel(store, readers[0].read.ticket);
    assert_int_equal(await_read(&readers[0]), LM_CANCELLED);
    lm_http_stop(http);
    for (size_t i = 0; i < COUNT - 1; i++)
        assert_true(atomic_load(&readers[i].finished) && readers[i].code == LM_CANCELLED);
    assert_read(LM_CANCELLED, "");
}

static enum lm_code create(void)
{
    return lm_store_create(store, "s3://b/v2", "ours", 4, &err);
}

static bool request_arrived(void *context)
{
    return scripted_server_count(context) > 0;
}

static void a_lost_create_is_settled_by_reading(void **state G_GNUC_UNUSED)
{
    SCRIPT(REFUSAL(503, "SlowDown"), REFUSAL(409, "ConditionalRequestConflict"), "412");
    assert_int_equal(create(), LM_EXISTS);
    assert_sent(2, "If-None-Match: *");
    SCRIPT(SCRIPT_HANG_UP, "412", OBJECT("ours"));
    assert_int_equal(create(), LM_OK);
    SCRIPT(REFUSAL(500, "InternalError"), "412", OBJECT("theirs"));
    assert_int_equal(create(), LM_EXISTS);
    SCRIPT(SCRIPT_HANG_UP, REFUSAL(403, "AccessDenied"), REFUSAL(404, "NoSuchKey"));
    assert_int_equal(create(), LM_UNKNOWN);
    SCRIPT(SCRIPT_SILENCE);
    struct lm_cancel before = lm_cancel_swap((struct lm_cancel){request_arrived, server});
    enum lm_code code = create();
    lm_cancel_swap(before);
    assert_int_equal(code, LM_UNKNOWN);
}

static void a_missing_bucket_is_not_a_missing_object(void **state G_GNUC_UNUSED)
{
    struct lm_object_info info;
    SCRIPT("404", REFUSAL(404, "NoSuchBucket"), "404", REFUSAL(404, "NoSuchKey"), "404");
    assert_int_equal(lm_store_stat(store, "s3://b/k", &info, &err), LM_IO);
    for (int i = 0; i < 2; i++)
        assert_int_equal(lm_store_stat(store, "s3://b/k", &info, &err), LM_NOT_FOUND);
    assert_int_equal(scripted_server_count(server), 5);
}

static void an_object_may_look_like_an_error(void **state G_GNUC_UNUSED)
{
    SCRIPT(REFUSAL(200, "InternalError"), OBJECT("<Error/>"));
    g_autoptr(GString) content = NULL;
    assert_int_equal(lm_store_get(store, "s3://b/k", 8, &content, NULL, &err), LM_OK);
    assert_string_equal(content->str, "<Error/>");
}

static bool note_name(void *names, const struct lm_listed *listed)
{
    g_string_append_printf(names, "%s%s,", listed->name, listed->is_directory ? "/" : "");
    return true;
}

static void listings_are_whole_or_fail(void **state G_GNUC_UNUSED)
{
    SCRIPT(PAGE(ENTRY("d/") ENTRY("d/a+%2B") MORE("x+/=")), PAGE(MORE("y")),
           PAGE(ENTRY("d%2Fb+%2B") "<CommonPrefixes><Prefix>d/c%20/</Prefix></CommonPrefixes>"
                                   "<EncodingType>url</EncodingType>"),
           PAGE("<IsTruncated>true</IsTruncated>"), PAGE(MORE("x")), PAGE(MORE("x")),
           PAGE(ENTRY("elsewhere")), "200\n\n<html></html>", "404");
    g_autoptr(GString) names = g_string_new(NULL);
    assert_int_equal(lm_store_list(store, "s3://b/d", "", note_name, names, &err), LM_OK);
    assert_string_equal(names->str, "a+%2B,b +,c /,");
    assert_sent(1, "continuation-token=x%2B%2F%3D ");
    for (int i = 0; i < 5; i++)
        assert_int_equal(lm_store_list(store, "s3://b/d", "", note_name, names, &err), LM_IO);
    assert_int_equal(scripted_server_count(server), 9);
}

static void a_listing_that_goes_in_circles_fails(void **state G_GNUC_UNUSED)
{
    SCRIPT(PAGE(ENTRY("d/a") MORE("x")), PAGE(ENTRY("d/b") MORE("y")), PAGE(ENTRY("d/a") MORE("x")),
           PAGE(ENTRY("d/b")));
    g_autoptr(GString) names = g_string_new(NULL);
    assert_int_equal(lm_store_list(store, "s3://b/d", "", note_name, names, &err), LM_IO);
    assert_non_null(strstr(err.text, "never end"));
}

static enum lm_code renew(void *context G_GNUC_UNUSED, GHashTable **properties,
                          struct lm_error *error G_GNUC_UNUSED)
{
    *properties = keys_named("renewed");
    return LM_OK;
}

static struct lm_store *vend(struct lm_store *base, const char *prefix, const char *access_key)
{
    g_autoptr(GHashTable) properties = keys_named(access_key);
    struct lm_vendor vendor = {.renew = renew, .context = g_malloc(1), .release = g_free};
    struct lm_store *view = NULL;
    assert_int_equal(lm_store_vend(base, prefix, properties, vendor, &view, &err), LM_OK);
    return view;
}

static void vended_keys_follow_the_longest_prefix(void **state G_GNUC_UNUSED)
{
    SCRIPT("200", "200", "200", REFUSAL(400, "ExpiredToken"), "200", EXPLAINED("not hunter2"));
    LM_SCOPED struct lm_store *inner = vend(store, "s3a://b/t/data/", "long");
    LM_SCOPED struct lm_store *view = vend(inner, "s3://b/t/", "short");
    static const char *const locations[] = {"s3://b/u", "s3://b/t/m", "s3://b/t/data/f",
                                            "s3://b/t/m"};
    for (size_t i = 0; i < G_N_ELEMENTS(locations); i++)
        assert_int_equal(lm_store_put(view, locations[i], "", 0, &err), LM_OK);
    assert_sent(0, "Credential=own/");
    assert_sent(1, "Credential=short/");
    assert_sent(2, "Credential=long/");
    assert_sent(4, "Credential=renewed/");
    assert_int_equal(lm_store_put(view, "s3://b/t/m", "", 0, &err), LM_DENIED);
    assert_non_null(strstr(err.text, "(not [hidden]) to the keys from the catalog"));
}

static enum lm_code sign(void *context G_GNUC_UNUSED, const struct lm_unsigned_request *request,
                         GPtrArray *headers, struct lm_error *error)
{
    if (!strstr(request->url, "/b/t/"))
        return lm_fail(error, LM_DENIED, "not this table's");
    g_ptr_array_add(headers, g_strconcat("Authorization: remote ", request->method, NULL));
    g_ptr_array_add(headers, g_strdup("X-Amz-Content-Sha256: theirs"));
    return LM_OK;
}

static void a_catalog_may_sign_each_attempt(void **state G_GNUC_UNUSED)
{
    SCRIPT("503", "200", "200");
    LM_SCOPED struct lm_store *view = NULL;
    struct lm_vendor vendor = {.sign = sign, .scope = "s3a://b/t"};
    assert_int_equal(lm_store_vend(store, "s3://", NULL, vendor, &view, &err), LM_OK);
    assert_int_equal(lm_store_put(view, "s3://b/t/m", "", 0, &err), LM_OK);
    assert_sent(1, "Authorization: remote PUT");
    assert_sent(1, "Content-MD5: ");
    assert_null(strstr(scripted_server_request(server, 1), "UNSIGNED-PAYLOAD"));
    assert_int_equal(lm_store_put(view, "s3://b/t.files/m", "", 0, &err), LM_OK);
    assert_sent(2, "Credential=own/");
}

static void the_mounts_keys_serve_only_outside_a_grants_scope(void **state G_GNUC_UNUSED)
{
    SCRIPT("200", EXPLAINED("no"), "200", "200", EXPLAINED("no"));
    g_autoptr(GHashTable) properties = keys_named("vended");
    LM_SCOPED struct lm_store *view = NULL;
    struct lm_vendor vendor = {.scope = "s3://b/t"};
    assert_int_equal(lm_store_vend(store, "s3://", properties, vendor, &view, &err), LM_OK);
    for (int i = 0; i < 3; i++)
        assert_int_equal(lm_store_put(view, "s3://b/t.files/m", "", 0, &err), LM_OK);
    assert_int_equal(lm_store_put(view, "s3://b/t/m", "", 0, &err), LM_DENIED);
    assert_int_equal(scripted_server_count(server), 5);
    for (size_t i = 0; i < 5; i++)
        assert_sent(i, i == 2 || i == 3 ? "Credential=own/" : "Credential=vended/");
}

static void note_outcome(void *outcomes, size_t index, const struct lm_error *failure)
{
    ((char *)outcomes)[index] = failure ? 'k' : 'g';
}

static void assert_deletion(enum lm_code code, const char *expected)
{
    static const char *const locations[] = {"s3://b/t/a", "s3://b/t/b"};
    char outcomes[] = "--";
    assert_int_equal(
        lm_store_delete_many(store, "s3://b/t", locations, 2, note_outcome, outcomes, &err), code);
    assert_string_equal(outcomes, expected);
}

#define DELETED(key) "<Deleted><Key>" key "</Key></Deleted>"
#define DELETIONS(content) "200\n\n<DeleteResult>" content "</DeleteResult>"

static void only_a_confirmed_key_counts_as_deleted(void **state G_GNUC_UNUSED)
{
    SCRIPT(DELETIONS(DELETED("t/b") DELETED("t/a")),
           DELETIONS(DELETED("t/a") "<Error><Key>t/b</Key><Code>AccessDenied</Code></Error>"),
           EXPLAINED("locked"), DELETIONS(DELETED("t/b")), "204", REFUSAL(501, "NotImplemented"),
           "204", "204", "204", "204");
    assert_deletion(LM_OK, "gg");
    assert_sent(0, "POST /b?delete=");
    assert_deletion(LM_DENIED, "gk");
    assert_non_null(strstr(err.text, "s3://b/t/b: the store answered 403 AccessDenied (locked)"));
    assert_deletion(LM_OK, "gg");
    assert_sent(4, "DELETE /b/t/a");
    for (int i = 0; i < 2; i++)
        assert_deletion(LM_OK, "gg");
    assert_sent(8, "DELETE ");
    assert_int_equal(scripted_server_count(server), 10);
}

static bool note_upload(void *text, const struct lm_unfinished_upload *upload)
{
    g_string_append_printf(text, "%s %s %s,", upload->location, upload->id,
                           upload->started_ms == INT64_MAX ? "undated" : "dated");
    return true;
}

#define UPLOADS(content)                                                                           \
    "200\n\n<ListMultipartUploadsResult>" content "</ListMultipartUploadsResult>"
#define UPLOAD(key, rest) "<Upload><Key>" key "</Key><UploadId>u</UploadId>" rest "</Upload>"

static void uploads_are_listed_over_pages(void **state G_GNUC_UNUSED)
{
    SCRIPT(
        UPLOADS(UPLOAD(
            "t/a+b",
            "<Initiated>2026-01-01T00:00:00.000Z</Initiated>") "<EncodingType>url</"
                                                               "EncodingType><IsTruncated>true</"
                                                               "IsTruncated>"
                                                               "<NextKeyMarker>t/a+b</"
                                                               "NextKeyMarker><NextUploadIdMarker>"
                                                               "u</NextUploadIdMarker>"),
        UPLOADS(UPLOAD("t/c", "") UPLOAD("t2/d", "")), "405");
    g_autoptr(GString) text = g_string_new(NULL);
    assert_int_equal(lm_store_list_uploads(store, "s3://b/t", note_upload, text, &err), LM_OK);
    assert_string_equal(text->str, "s3://b/t/a b u dated,s3://b/t/c u undated,");
    assert_sent(1, "&key-marker=t%2Fa%20b&upload-id-marker=u ");
    assert_int_equal(lm_store_list_uploads(store, "s3://b/t", note_upload, text, &err),
                     LM_UNSUPPORTED);
}

static void the_stores_clock_is_read_from_its_answers(void **state G_GNUC_UNUSED)
{
    SCRIPT("200\nDate: Sat, 01 Jan 2000 00:00:00 GMT");
    assert_int_equal(lm_store_clock_ahead_ms(store), 0);
    assert_int_equal(lm_store_put(store, "s3://b/k", "", 0, &err), LM_OK);
    assert_in_range(lm_store_now_ms(store), 946684800000, 946684860000);
}

#define TEST(name) cmocka_unit_test_teardown(name, tear_down)

int main(void)
{
    g_setenv("AWS_EC2_METADATA_DISABLED", "true", TRUE);
    g_setenv("AWS_CONFIG_FILE", "/dev/null", TRUE);
    g_setenv("AWS_SHARED_CREDENTIALS_FILE", "/dev/null", TRUE);
    g_setenv("AWS_PROFILE", "default", TRUE);
    g_setenv("no_proxy", "*", TRUE);
    const struct CMUnitTest tests[] = {
        TEST(a_write_is_never_sent_twice),
        TEST(requests_and_answers_are_bounded),
        TEST(a_range_resumes_with_each_byte_once),
        TEST(a_range_of_another_object_is_refused),
        TEST(a_hurried_read_passes_read_ahead),
        TEST(a_lost_create_is_settled_by_reading),
        TEST(a_missing_bucket_is_not_a_missing_object),
        TEST(an_object_may_look_like_an_error),
        TEST(listings_are_whole_or_fail),
        TEST(a_listing_that_goes_in_circles_fails),
        TEST(vended_keys_follow_the_longest_prefix),
        TEST(a_catalog_may_sign_each_attempt),
        TEST(the_mounts_keys_serve_only_outside_a_grants_scope),
        TEST(only_a_confirmed_key_counts_as_deleted),
        TEST(uploads_are_listed_over_pages),
        TEST(the_stores_clock_is_read_from_its_answers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
