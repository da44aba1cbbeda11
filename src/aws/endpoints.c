/* The host names of AWS's services, as the SDKs' endpoint rules give them. */
#include <string.h>

#include "lakemount/aws/config.h"

static const struct partition {
    const char *region_prefix;
    const char *domain;
    const char *dualstack_domain; /* of services other than S3 */
} partitions[] = {
    {"cn-", "amazonaws.com.cn", "api.amazonwebservices.com.cn"},
    {"eusc-", "amazonaws.eu", "api.amazonwebservices.eu"},
    {"us-iso-", "c2s.ic.gov", "api.aws.ic.gov"},
    {"us-isob-", "sc2s.sgov.gov", "api.aws.scloud"},
    {"eu-isoe-", "cloud.adc-e.uk", "api.cloud-aws.adc-e.uk"},
    {"us-isof-", "csp.hci.ic.gov", "api.aws.hci.ic.gov"},
    {"", "amazonaws.com", "api.aws"},
};

static const struct partition *partition_of(const char *region)
{
    const struct partition *partition = partitions;
    while (!g_str_has_prefix(region, partition->region_prefix))
        partition++;
    return partition;
}

/* A region goes into host names and signatures, and may come from a server. */
bool lm_aws_region_is_valid(const char *region)
{
    size_t length = strspn(region, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "-_");
    return length > 0 && length < 64 && !region[length];
}

char *lm_aws_s3_host(GHashTable *settings, const char *region)
{
    bool fips = lm_properties_flag(settings, LM_AWS_FIPS, false);
    bool dualstack = lm_properties_flag(settings, LM_AWS_S3_DUALSTACK, false);
    return g_strdup_printf("s3%s%s.%s.%s", fips ? "-fips" : "", dualstack ? ".dualstack" : "",
                           region, partition_of(region)->domain);
}

char *lm_aws_sts_host(GHashTable *settings, const char *region)
{
    const struct partition *partition = partition_of(region);
    bool dualstack = lm_properties_flag(settings, LM_AWS_STS_DUALSTACK, false);
    /* GovCloud's usual endpoint is its FIPS one. */
    bool fips = lm_properties_flag(settings, LM_AWS_FIPS, false) &&
                (dualstack || !g_str_has_prefix(region, "us-gov-"));
    return g_strdup_printf("sts%s.%s.%s", fips ? "-fips" : "", region,
                           dualstack ? partition->dualstack_domain : partition->domain);
}
