/* Settings as the AWS CLI finds them: properties, then variables, then the profile. */
#pragma once

#include "lakemount/base/properties.h"

/* What is fixed when the mount starts. */
struct lm_aws_config {
    GHashTable *properties; /* under their usual names */
    char *directory;        /* what relative paths start from */
    char *profile_name;
    bool profile_named; /* by a property or a variable, so it must exist */
};

/* A copy of properties in which Java's and PyIceberg's other spellings have their usual names. */
GHashTable *lm_aws_properties_normalize(GHashTable *properties);
/* LM_INVALID if a boolean one is mistyped. */
enum lm_code lm_aws_properties_check(GHashTable *properties, struct lm_error *err);
void lm_aws_config_init(struct lm_aws_config *config, GHashTable *properties);
void lm_aws_config_clear(struct lm_aws_config *config);
/* path as an absolute path, with ~/ expanded; the caller frees it. */
char *lm_aws_config_path(const struct lm_aws_config *config, const char *path);
/* NULL if unset or empty. */
const char *lm_aws_variable(const char *name);
bool lm_aws_is_true(const char *value);

/* Reads the config and credentials files afresh, as a map from "profile NAME" and "services NAME"
 * to properties. A nested setting is named like "s3.addressing_style". */
enum lm_code lm_aws_sections_read(const struct lm_aws_config *config, GHashTable **sections,
                                  struct lm_error *err);
/* Borrowed; NULL if there is none. kind is "profile" or "services". */
GHashTable *lm_aws_section(GHashTable *sections, const char *kind, const char *name);
/* The chosen profile, borrowed; NULL if it is the default one and absent. */
enum lm_code lm_aws_profile(const struct lm_aws_config *config, GHashTable *sections,
                            GHashTable **profile, struct lm_error *err);

/* The configuration's properties, with s3.region, s3.endpoint, s3.path-style-access and the
 * LM_AWS_* ones filled from the variables and the profile. */
enum lm_code lm_aws_config_resolve(const struct lm_aws_config *config, GHashTable **settings,
                                   struct lm_error *err);
#define LM_AWS_FIPS "s3.fips-enabled"
#define LM_AWS_S3_DUALSTACK "s3.dualstack-enabled"
#define LM_AWS_STS_DUALSTACK "lakemount.sts-dualstack"
#define LM_AWS_STS_ENDPOINT "lakemount.sts-endpoint"
#define LM_AWS_CA_BUNDLE "lakemount.ca-bundle"

bool lm_aws_region_is_valid(const char *region);
/* AWS's own host for a region, like "s3.eu-west-1.amazonaws.com"; the caller frees it. */
char *lm_aws_s3_host(GHashTable *settings, const char *region);
char *lm_aws_sts_host(GHashTable *settings, const char *region);
