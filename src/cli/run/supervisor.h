/* Runs a command as a child that this process stands in for. */
#pragma once

#include "lakemount/base/error.h"

/* Makes this process adopt its orphaned descendants, so that they stay its descendants. */
enum lm_code lm_supervisor_prepare(struct lm_error *err);
/* Passes signals on to the command until it ends, and gives its wait status. They stay blocked
 * afterwards. The command is killed if this process dies first. */
enum lm_code lm_supervisor_run(char **command, int *wait_status, struct lm_error *err);
/* Dies of the signal that the command died of, or gives its exit status. */
int lm_supervisor_pass_on(int wait_status);
