/* Commits that only move a ref. A target is a snapshot id, a ref, or the target of a link. */
#pragma once

#include "lakemount/commit/expect.h"
#include "lakemount/stage/publisher.h"

struct lm_ref_options {
    struct lm_expectation expect;
    const char *message; /* or NULL */
};

enum lm_code lm_promote(const struct lm_request *request, const char *target,
                        const struct lm_ref_options *options, struct lm_error *err);
enum lm_code lm_rollback(const struct lm_request *request, const char *target,
                         const struct lm_ref_options *options, struct lm_error *err);
enum lm_code lm_tag(const struct lm_request *request, const char *name, const char *target,
                    const struct lm_ref_options *options, struct lm_error *err);
enum lm_code lm_drop_ref(const struct lm_request *request, const char *name,
                         const struct lm_ref_options *options, struct lm_error *err);
