/* Who did something, and where, as commits record it. Both are printable; g_free them. */
#pragma once

#include <sys/types.h>

char *lm_user_name(uid_t uid); /* the number, if it has no name */
char *lm_host_name(void);      /* may be NULL */
