/* Whole local files and directories. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <sys/types.h>

#include "lakemount/base/error.h"

void lm_close_variable(const int *fd);
/* LM_SCOPED_FD int fd = open(...); closes it, unless negative, when the block ends. */
#define LM_SCOPED_FD __attribute__((cleanup(lm_close_variable)))

/* False with errno set. */
bool lm_write_all(int fd, const void *bytes, size_t length);
/* LM_CORRUPT if the file is longer than limit. */
enum lm_code lm_file_read(const char *path, size_t limit, GString **content, struct lm_error *err);
/* Replaces path in one step, with mode 0600; it is on disk when this returns. */
enum lm_code lm_file_replace(const char *path, const void *bytes, size_t length,
                             struct lm_error *err);
enum lm_code lm_directory_sync(const char *path, struct lm_error *err);
/* Makes path and its parents with mode 0700. Refuses one that another user owns, and takes group
 * and other access away from one that has it. */
enum lm_code lm_directory_make_private(const char *path, struct lm_error *err);
/* The names in path, sorted bytewise, in an array that owns them. */
enum lm_code lm_directory_list(const char *path, GPtrArray **names, struct lm_error *err);
/* Removes path and all below it, following no symlink. A missing path is fine. */
enum lm_code lm_remove_recursively(const char *path, struct lm_error *err);
