/* lakemount unmount. */
#include "cli/client/commands.h"
#include "cli/client/output.h"
#include "cli/client/usage.h"
#include "cli/mount/mountpoint.h"

static enum lm_code unmount(const char *given, bool lazy, struct lm_error *err)
{
    g_autofree char *path = lm_path_resolve(given);
    if (!lm_mountpoint_is_ours(path))
        return lm_fail(err, LM_NOT_FOUND,
                       "%s is not a lakemount mount point; 'findmnt -t fuse.lakemount' lists them",
                       given);
    return lm_mountpoint_detach(path, lazy, err);
}

int lm_command_unmount(int argc, char **argv)
{
    bool lazy = false;
    const struct lm_option options[] = {
        {"--lazy", 'l', .help = "Detach now, and let those who have files open finish",
         .flag = &lazy},
        {0},
    };
    const struct lm_usage usage = {
        .name = "unmount",
        .operands = "MOUNTPOINT",
        .description = "Unmount, also after a crash. Stages stay in the state directory.\n",
        .exit_statuses = "  0  unmounted\n  1  it is busy, or is no lakemount mount\n  2  a "
                         "mistake in the arguments\n",
        .examples = "  lakemount unmount /mnt/lake\n",
        .options = options,
        .min_operands = 1,
        .max_operands = 1,
    };
    int status = 0;
    g_autofree char **operands = lm_usage_parse(&usage, argc, argv, &status);
    if (!operands)
        return status;
    struct lm_error err;
    if (unmount(operands[0], lazy, &err) == LM_OK)
        return LM_EXIT_OK;
    lm_complain("%s", err.text);
    return LM_EXIT_FAILURE;
}
