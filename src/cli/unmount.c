/* lakemount unmount. */
#include <stdio.h>

#include "lakemount/base/text.h"
#include "lakemount/cli/commands.h"
#include "lakemount/cli/mountpoint.h"

static const char help[] = "Usage: lakemount unmount [--lazy] MOUNTPOINT\n"
                           "Unmount, also after a crash. Stages stay in the state directory.\n"
                           "\n"
                           "  -l, --lazy    detach now, and let those who have files open finish\n"
                           "\n"
                           "Example:\n"
                           "  lakemount unmount /mnt/lake\n";

static enum lm_code unmount(const char *given, bool lazy, struct lm_error *err)
{
    g_autofree char *path = lm_path_resolve(given);
    if (!lm_mountpoint_is_ours(path))
        return lm_fail(err, LM_NOT_FOUND,
                       "%s is not a lakemount mount point; 'findmnt -t fuse.lakemount' lists them",
                       given);
    return lm_mountpoint_detach(path, lazy, err);
}

static int report(const struct lm_error *err, int status)
{
    fprintf(stderr, "lakemount: %s\n", err->text);
    return status;
}

int lm_command_unmount(int argc, char **argv)
{
    const char *path = NULL;
    int operands = 0;
    bool lazy = false;
    struct lm_error err;
    for (int i = 1; i < argc; i++) {
        if (g_str_equal(argv[i], "--help") || g_str_equal(argv[i], "-h")) {
            fputs(help, stdout);
            return LM_EXIT_OK;
        }
        if (g_str_equal(argv[i], "--lazy") || g_str_equal(argv[i], "-l")) {
            lazy = true;
        } else if (argv[i][0] != '-') {
            path = argv[i];
            operands++;
        } else if (!g_str_equal(argv[i], "--")) {
            const char *meant =
                lm_text_suggest(argv[i], (const char *const[]){"--lazy", "--help", NULL});
            lm_fail(&err, LM_INVALID, "unknown option '%s'; did you mean '%s'?", argv[i],
                    meant ? meant : "--help");
            return report(&err, LM_EXIT_TROUBLE);
        }
    }
    if (operands != 1) {
        lm_fail(&err, LM_INVALID, "unmount needs one MOUNTPOINT; see 'lakemount unmount --help'");
        return report(&err, LM_EXIT_TROUBLE);
    }
    return unmount(path, lazy, &err) == LM_OK ? LM_EXIT_OK : report(&err, LM_EXIT_FAILURE);
}
