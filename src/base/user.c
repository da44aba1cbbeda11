#include "lakemount/base/user.h"

#include <pwd.h>
#include <sys/utsname.h>

#include "lakemount/base/text.h"

char *lm_user_name(uid_t uid)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char buffer[16384];
    if (getpwuid_r(uid, &entry, buffer, sizeof buffer, &found) == 0 && found)
        return lm_text_printable(found->pw_name);
    return g_strdup_printf("%u", uid);
}

char *lm_host_name(void)
{
    struct utsname system;
    return uname(&system) == 0 ? lm_text_printable(system.nodename) : NULL;
}
