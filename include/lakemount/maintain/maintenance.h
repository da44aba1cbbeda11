/* Caring for a dataset. docs/reference/maintenance.md explains each command and option. */
#pragma once

#include "lakemount/stage/publisher.h"

struct lm_age {
    bool given;
    int64_t ms;
};

/* All zeros are the defaults. Each command reads only some of these. */
struct lm_maintenance_options {
    bool dry_run;
    bool force;
    bool purge;
    bool if_ruled; /* expire: having no retention rule is no failure */
    int64_t keep;  /* 0 if not given */
    struct lm_age older_than;
    const char *path;
    const char *branch;
    const char *const *operands;
    size_t operand_count;
};

typedef enum lm_code lm_maintenance(const struct lm_request *request,
                                    const struct lm_maintenance_options *options,
                                    struct lm_error *err);

lm_maintenance lm_expire;
lm_maintenance lm_gc;
lm_maintenance lm_compact;
lm_maintenance lm_drop;
lm_maintenance lm_rename; /* its operand is the new name */
lm_maintenance lm_set;    /* its operands are KEY=VALUE */
lm_maintenance lm_unset;  /* its operands are keys */
