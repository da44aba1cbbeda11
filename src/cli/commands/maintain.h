/* What the commands that care for a dataset share. */
#pragma once

#include "cli/client/usage.h"
#include "lakemount/base/json.h"

struct lm_maintenance_command {
    struct lm_usage usage; /* without options or exit statuses; its name is the control command */
    /* The outcome as a phrase, to g_free. */
    char *(*summarize)(const cJSON *facts, bool dry_run);
    bool takes_mount;
    bool asks; /* for the dataset's name, unless --yes is given */
};

int lm_maintenance_main(const struct lm_maintenance_command *command, int argc, char **argv);
