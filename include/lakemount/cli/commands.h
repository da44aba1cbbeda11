/* The commands. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

enum {
    LM_EXIT_OK = 0,
    LM_EXIT_FAILURE = 1,
    LM_EXIT_TROUBLE = 2
};

int lm_command_mount(int argc, char **argv);
int lm_command_unmount(int argc, char **argv);
