/* The commands. Each gets its own name as argv[0], and returns the exit status. */
#pragma once

enum {
    LM_EXIT_OK = 0,
    LM_EXIT_FAILURE = 1,
    LM_EXIT_TROUBLE = 2
};

int lm_command_mount(int argc, char **argv);
int lm_command_unmount(int argc, char **argv);
int lm_command_publish(int argc, char **argv);
int lm_command_restore(int argc, char **argv);
int lm_command_ls(int argc, char **argv);
int lm_command_log(int argc, char **argv);
int lm_command_cat(int argc, char **argv);
int lm_command_diff(int argc, char **argv);
int lm_command_verify(int argc, char **argv);
int lm_command_run(int argc, char **argv);
int lm_command_lineage(int argc, char **argv);
int lm_command_status(int argc, char **argv);
int lm_command_export(int argc, char **argv);
int lm_command_expire(int argc, char **argv);
int lm_command_gc(int argc, char **argv);
int lm_command_compact(int argc, char **argv);
int lm_command_drop(int argc, char **argv);
int lm_command_rename(int argc, char **argv);
int lm_command_set(int argc, char **argv);
int lm_command_unset(int argc, char **argv);
