/* From properties, variables and profiles to the URL of an object. Nothing here makes a request. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "lakemount/aws/config.h"
#include "lakemount/base/file.h"
#include "store/s3/s3.h"

static char *home;
static struct lm_error err;

static int set_up(void **state G_GNUC_UNUSED)
{
    g_auto(GStrv) names = g_listenv();
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "AWS_"))
            g_unsetenv(*name);
    }
    home = g_dir_make_tmp("lakemount-test-XXXXXX", NULL);
    g_setenv("HOME", home, TRUE);
    g_setenv("AWS_CONFIG_FILE", "~/config", TRUE);
    g_setenv("AWS_SHARED_CREDENTIALS_FILE", "~/credentials", TRUE);
    g_setenv("AWS_EC2_METADATA_DISABLED", "true", TRUE);
    return 0;
}

static int tear_down(void **state G_GNUC_UNUSED)
{
    enum lm_code code = lm_remove_recursively(home, &err);
    g_free(home);
    return code;
}

static void write_file(const char *name, const char *text)
{
    g_autofree char *path = g_build_filename(home, name, NULL);
    assert_true(g_file_set_contents(path, text, -1, NULL));
}

/* pairs is like "a=1 b=2". */
static enum lm_code resolve(const char *pairs, GHashTable **settings)
{
    g_autoptr(GHashTable) properties = lm_properties_new();
    g_auto(GStrv) words = g_strsplit(pairs, " ", -1);
    for (char **word = words; *word; word++) {
        g_auto(GStrv) halves = g_strsplit(*word, "=", 2);
        lm_properties_set(properties, halves[0], halves[1]);
    }
    __attribute__((cleanup(lm_aws_config_clear))) struct lm_aws_config config;
    lm_aws_config_init(&config, properties);
    return lm_aws_config_resolve(&config, settings, &err);
}

static enum lm_code open_s3(const char *pairs, struct lm_s3 **s3)
{
    g_autoptr(GHashTable) settings = NULL;
    LM_TRY(resolve(pairs, &settings));
    return lm_s3_new(NULL, settings, NULL, NULL, s3, &err);
}

static void assert_url(const char *pairs, const char *bucket, const char *key, const char *expected)
{
    LM_SCOPED struct lm_s3 *s3 = NULL;
    assert_int_equal(open_s3(pairs, &s3), LM_OK);
    g_autofree char *url = lm_s3_url(s3, lm_s3_bucket_recall(s3, bucket).region, bucket, key, NULL);
    assert_string_equal(url, expected);
}

static void assert_refused(const char *pairs, const char *words)
{
    LM_SCOPED struct lm_s3 *s3 = NULL;
    assert_int_not_equal(open_s3(pairs, &s3), LM_OK);
    assert_non_null(strstr(err.text, words));
    assert_null(strstr(err.text, "hunter2"));
}

static void addressing_styles(void **state G_GNUC_UNUSED)
{
    assert_url("", "lake", "k", "https://lake.s3.us-east-1.amazonaws.com/k");
    assert_url("client.region=cn-north-1", "lake", "",
               "https://lake.s3.cn-north-1.amazonaws.com.cn/");
    assert_url("", "my.lake", "k", "https://s3.us-east-1.amazonaws.com/my.lake/k");
    assert_url("", "Old_Lake", "k", "https://s3.us-east-1.amazonaws.com/Old_Lake/k");
    assert_url("s3.path-style-access=true", "lake", "", "https://s3.us-east-1.amazonaws.com/lake");
    assert_url("s3.endpoint=http://store.test:9000/", "lake", "k", "http://store.test:9000/lake/k");
    assert_url("s3.endpoint=store.test/s3/", "lake", "k", "https://store.test/s3/lake/k");
    assert_url("s3.endpoint=http://store.test s3.force-virtual-addressing=true", "lake", "k",
               "http://lake.store.test/k");
    assert_url("s3.endpoint=http://127.0.0.1:9 s3.path-style-access=false", "lake", "k",
               "http://127.0.0.1:9/lake/k");
}

static void assert_hosts(const char *pairs, const char *s3, const char *sts)
{
    g_autofree char *url = g_strconcat("https://b.", s3, "/k", NULL);
    assert_url(pairs, "b", "k", url);
    g_autoptr(GHashTable) settings = NULL;
    assert_int_equal(resolve(pairs, &settings), LM_OK);
    g_autofree char *host = lm_aws_sts_host(settings, lm_properties_get(settings, "s3.region"));
    assert_string_equal(host, sts);
}

/* The expected names are those that botocore's endpoint rules give. */
static void each_partition_has_its_domains(void **state G_GNUC_UNUSED)
{
    static const char *const partitions[][3] = {
        {"eu-west-1", "amazonaws.com", "api.aws"},
        {"us-gov-west-1", "amazonaws.com", "api.aws"},
        {"cn-north-1", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
        {"eusc-de-east-1", "amazonaws.eu", "api.amazonwebservices.eu"},
        {"us-iso-east-1", "c2s.ic.gov", "api.aws.ic.gov"},
        {"us-isob-east-1", "sc2s.sgov.gov", "api.aws.scloud"},
        {"eu-isoe-west-1", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"},
        {"us-isof-south-1", "csp.hci.ic.gov", "api.aws.hci.ic.gov"},
    };
    for (size_t i = 0; i < 2 * G_N_ELEMENTS(partitions); i++) {
        const char *const *partition = partitions[i / 2];
        bool dual = i % 2;
        g_setenv("AWS_REGION", partition[0], TRUE);
        g_setenv("AWS_USE_DUALSTACK_ENDPOINT", dual ? "True" : "false", TRUE);
        g_autofree char *s3 =
            g_strjoin(".", dual ? "s3.dualstack" : "s3", partition[0], partition[1], NULL);
        g_autofree char *sts = g_strjoin(".", "sts", partition[0], partition[dual ? 2 : 1], NULL);
        assert_hosts("", s3, sts);
    }
}

static void fips_and_dual_stack(void **state G_GNUC_UNUSED)
{
    write_file("config", "[default]\nregion = us-east-2\nuse_fips_endpoint = true\n"
                         "[profile both]\nuse_fips_endpoint = true\nuse_dualstack_endpoint = true\n"
                         "[profile s3]\ns3 =\n  use_dualstack_endpoint = true\n");
    assert_hosts("", "s3-fips.us-east-2.amazonaws.com", "sts-fips.us-east-2.amazonaws.com");
    assert_hosts("s3.region=us-gov-west-1", "s3-fips.us-gov-west-1.amazonaws.com",
                 "sts.us-gov-west-1.amazonaws.com");
    assert_hosts("s3.profile-name=both", "s3-fips.dualstack.us-east-1.amazonaws.com",
                 "sts-fips.us-east-1.api.aws");
    assert_hosts("s3.profile-name=s3", "s3.dualstack.us-east-1.amazonaws.com",
                 "sts.us-east-1.amazonaws.com");
    assert_hosts("s3.fips-enabled=false s3.dualstack-enabled=true",
                 "s3.dualstack.us-east-2.amazonaws.com", "sts.us-east-2.amazonaws.com");
    assert_url("s3.endpoint=http://h", "b", "k", "http://h/b/k");
    assert_refused("s3.region=cn-north-1", "no FIPS endpoints");
    g_setenv("AWS_USE_FIPS_ENDPOINT", "ture", TRUE);
    assert_refused("", "AWS_USE_FIPS_ENDPOINT");
}

static void keys_are_escaped_once_and_never_tidied(void **state G_GNUC_UNUSED)
{
    assert_url("s3.endpoint=http://h", "b", "p=a%2Fb/../é +?#&//~x",
               "http://h/b/p%3Da%252Fb/../%C3%A9%20%2B%3F%23%26//~x");
}

static void bad_settings_are_named(void **state G_GNUC_UNUSED)
{
    assert_refused("s3.endpoint=ftp://h", "endpoint=");
    assert_refused("s3.endpoint=http://", "endpoint=");
    assert_refused("s3.endpoint=http://h:port", "endpoint=");
    assert_refused("s3.endpoint=http://me:hunter2@h", "endpoint=");
    assert_refused("s3.region=x.test/", "region=");
    assert_refused("s3.sse.type=custom s3.sse.key=hunter2", "s3.sse.type");
    assert_refused("s3.profile-name=absent", "no AWS profile 'absent'");
    write_file("credentials", "[default]\nhunter2\n");
    assert_refused("", "credentials, line 2");
}

static void options_beat_variables_which_beat_the_profile(void **state G_GNUC_UNUSED)
{
    write_file("config", "[default]\nendpoint_url = http://profile\nregion = r1\n"
                         "[profile other]\nservices = mine\nendpoint_url = http://profile\n"
                         "s3 =\n  addressing_style = virtual\nregion = r2\n"
                         "[services mine]\ns3 =\n  endpoint_url = http://services\n");
    assert_url("", "b", "k", "http://profile/b/k");
    assert_url("s3.profile-name=other", "b", "k", "http://b.services/k");
    g_setenv("AWS_ENDPOINT_URL", "http://general", TRUE);
    assert_url("", "b", "k", "http://general/b/k");
    g_setenv("AWS_ENDPOINT_URL_S3", "http://specific", TRUE);
    assert_url("", "b", "k", "http://specific/b/k");
    assert_url("s3.endpoint=http://option", "b", "k", "http://option/b/k");
    g_setenv("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS", "true", TRUE);
    assert_url("", "b", "k", "https://b.s3.r1.amazonaws.com/k");
    assert_url("s3.profile-name=other", "b", "k", "https://b.s3.r2.amazonaws.com/k");
    g_setenv("AWS_DEFAULT_REGION", "r3", TRUE);
    assert_url("", "b", "k", "https://b.s3.r3.amazonaws.com/k");
    g_setenv("AWS_REGION", "r4", TRUE);
    assert_url("", "b", "k", "https://b.s3.r4.amazonaws.com/k");
    assert_url("s3.region=r5 client.region=r6", "b", "k", "https://b.s3.r5.amazonaws.com/k");
}

static void profiles_as_people_write_them(void **state G_GNUC_UNUSED)
{
    g_autofree char *name = g_strnfill(80, 'n');
    g_autofree char *token = g_strnfill(5000, 't');
    g_autofree char *text = g_strdup_printf("\xef\xbb\xbf# note\r\n[ %s ]\r\n  Region=r\r\n"
                                            "  aws_session_token = %s==\r\n; note\r\n",
                                            name, token);
    write_file("credentials", text);
    write_file("config", "[profile \"two words\"]\ncredential_process = sh -c 'a ; b #c'");
    __attribute__((cleanup(lm_aws_config_clear))) struct lm_aws_config config;
    lm_aws_config_init(&config, NULL);
    g_autoptr(GHashTable) sections = NULL;
    assert_int_equal(lm_aws_sections_read(&config, &sections, &err), LM_OK);
    GHashTable *profile = lm_aws_section(sections, "profile", name);
    assert_string_equal(lm_properties_get(profile, "region"), "r");
    assert_int_equal(strlen(lm_properties_get(profile, "aws_session_token")), 5002);
    profile = lm_aws_section(sections, "profile", "two words");
    assert_string_equal(lm_properties_get(profile, "credential_process"), "sh -c 'a ; b #c'");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(addressing_styles),
        TEST(each_partition_has_its_domains),
        TEST(fips_and_dual_stack),
        TEST(keys_are_escaped_once_and_never_tidied),
        TEST(bad_settings_are_named),
        TEST(options_beat_variables_which_beat_the_profile),
        TEST(profiles_as_people_write_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
