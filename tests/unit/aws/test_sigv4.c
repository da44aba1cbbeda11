/* The expected signatures are AWS's: the examples of the S3 API reference, and the SigV4 test
 * suite. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lakemount/aws/sigv4.h"
#include "lakemount/http/http.h"
#include "lakemount/http/url.h"
#include "lakemount/value/datetime.h"

static void assert_signature(struct lm_http_request request, const struct lm_signer *signer,
                             const char *time, const char *expected)
{
    int64_t time_ms = 0;
    assert_true(lm_time_parse(time, &time_ms));
    request.signer = signer;
    g_autoptr(GPtrArray) lines = lm_sigv4_sign(&request, time_ms);
    assert_string_equal(strrchr(lines->pdata[lines->len - 1], '=') + 1, expected);
}

static void assert_s3(struct lm_http_request request, const char *expected)
{
    LM_SCOPED struct lm_aws_keys *keys = lm_aws_keys_new(
        "AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY", NULL, 0, NULL);
    assert_signature(request, &(struct lm_signer){keys, "us-east-1", "s3"}, "2013-05-24T00:00:00Z",
                     expected);
}

static void assert_suite(const char *method, const char *url, const char *const *headers,
                         const char *expected)
{
    LM_SCOPED struct lm_aws_keys *keys =
        lm_aws_keys_new("AKIDEXAMPLE", "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY\n", NULL, 0, NULL);
    assert_signature((struct lm_http_request){.method = method, .url = url, .headers = headers},
                     &(struct lm_signer){keys, "us-east-1", "service"}, "2015-08-30T12:36:00Z",
                     expected);
}

#define BUCKET "https://examplebucket.s3.amazonaws.com"
#define SERVICE "https://example.amazonaws.com"

static void s3_examples(void **state G_GNUC_UNUSED)
{
    assert_s3((struct lm_http_request){.method = "GET",
                                       .url = BUCKET "/test.txt",
                                       .headers = (const char *[]){"Range: bytes=0-9", NULL}},
              "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41");
    const char *headers[] = {"x-amz-storage-class: REDUCED_REDUNDANCY",
                             "Date: Fri, 24 May 2013 00:00:00 GMT", NULL};
    assert_s3((struct lm_http_request){.method = "PUT",
                                       .url = BUCKET "/test%24file.text",
                                       .headers = headers,
                                       .body = "Welcome to Amazon S3.",
                                       .body_length = 21},
              "98ad721746da40c64f1a55b78f14c238d841ea1380cd77a1b5971af0ece108bd");
    assert_s3((struct lm_http_request){.method = "GET", .url = BUCKET "/?lifecycle"},
              "fea454ca298b7da1c68078a5d1bdbfbbe0d65c699e0f91ac7a200a0136783543");
    assert_s3((struct lm_http_request){.method = "GET", .url = BUCKET ":443?prefix=J&max-keys=2"},
              "34b48302e7b5fa45bde8084f4b7868a86f0a534bc59db6670ed5711ef69dc6f7");
}

static void test_suite(void **state G_GNUC_UNUSED)
{
    assert_suite("GET", SERVICE "/", NULL,
                 "5fa00fa31553b73ebf1942676e86291e8372ff2a2260956d9b8aae1d763fbf31");
    assert_suite("POST", SERVICE "/", NULL,
                 "5da7c1a2acd57cee7505fc6676e4e544621c30862966e37dddb68e92efbe5d6b");
    assert_suite("GET", SERVICE "/?Param2=value2&Param1=value1", NULL,
                 "b97d918cfa904a5beff61c982a1b6f458b799221646efd99d3219ec94cdf2500");
    assert_suite("GET", SERVICE "/example space/", NULL,
                 "652487583200325589f1fba4c7e578f72c47cb61beeca81406b39ddec1366741");
    assert_suite("GET", SERVICE "/",
                 (const char *[]){"My-Header1: value1", "My-Header2: \"a   b   c\"", NULL},
                 "acc3ed3afb60bb290fc8d2dd0098b9911fcaa05412b367055dee359757a9c736");
    assert_suite(
        "GET", SERVICE "/",
        (const char *[]){"My-Header1:value2", "My-Header1:value2", "My-Header1:value1", NULL},
        "c9d5ea9f3f72853aea855b47ea873832890dbdd183b4468f858259531a5138ea");
}

static void authorities(void **state G_GNUC_UNUSED)
{
    static const char *const cases[][2] = {
        {"http://host:80/a", "host"},
        {"https://host:80", "host:80"},
        {"http://u:p@ss@host:8080?x", "host:8080"},
        {"https://[::1]:443/a@b", "[::1]"},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        g_autofree char *authority = lm_url_authority(cases[i][0]);
        assert_string_equal(authority, cases[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(s3_examples),
        cmocka_unit_test(test_suite),
        cmocka_unit_test(authorities),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
