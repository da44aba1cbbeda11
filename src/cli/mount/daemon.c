#include "cli/mount/daemon.h"

#include <errno.h>
#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client/commands.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"

static int ready_fd = -1; /* the child's end of the pipe to its parent */

static int wait_until_ready(int fd, pid_t child)
{
    char byte = 0;
    if (TEMP_FAILURE_RETRY(read(fd, &byte, 1)) == 1)
        return LM_EXIT_OK;
    int status = 0;
    waitpid(child, &status, 0);
    if (WIFSIGNALED(status))
        fprintf(stderr, "lakemount: ended by SIG%s before the mount was ready\n",
                sigabbrev_np(WTERMSIG(status)));
    return WIFEXITED(status) && WEXITSTATUS(status) != 0 ? WEXITSTATUS(status) : LM_EXIT_FAILURE;
}

enum lm_code lm_daemon_fork(struct lm_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return lm_fail_errno(err, errno, "cannot start the daemon");
    pid_t child = fork();
    if (child < 0)
        return lm_fail_errno(err, errno, "cannot start the daemon");
    close(ends[child ? 1 : 0]);
    if (child)
        _exit(wait_until_ready(ends[0], child));
    ready_fd = ends[1];
    /* If the user interrupts the parent, the child must not go on to mount. */
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    return LM_OK;
}

/* The protocol of sd_notify(3): one datagram. */
static void notify_systemd(void)
{
    const char *path = g_getenv("NOTIFY_SOCKET");
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!path || (path[0] != '/' && path[0] != '@') || strlen(path) >= sizeof address.sun_path)
        return;
    g_strlcpy(address.sun_path, path, sizeof address.sun_path);
    if (path[0] == '@')
        address.sun_path[0] = '\0';
    g_autofree char *message =
        ready_fd < 0 ? g_strdup("READY=1\n") : g_strdup_printf("READY=1\nMAINPID=%d\n", getpid());
    socklen_t length = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + strlen(path));
    LM_SCOPED_FD int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (fd < 0 ||
        sendto(fd, message, strlen(message), MSG_NOSIGNAL, (struct sockaddr *)&address, length) < 0)
        lm_log(LM_WARNING, "cannot tell systemd that the mount is ready: %s", g_strerror(errno));
}

void lm_daemon_ready(bool keep_stderr)
{
    /* A working directory would keep its filesystem busy. */
    if (chdir("/") != 0)
        lm_log(LM_WARNING, "cannot leave the working directory: %s", g_strerror(errno));
    notify_systemd();
    if (ready_fd < 0)
        return;
    prctl(PR_SET_PDEATHSIG, 0);
    setsid();
    LM_SCOPED_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    for (int fd = STDIN_FILENO; null >= 0 && fd <= (keep_stderr ? STDOUT_FILENO : STDERR_FILENO);
         fd++)
        dup2(null, fd);
    lm_write_all(ready_fd, "", 1);
    close(ready_fd);
    ready_fd = -1;
}

void lm_daemon_prepare(void)
{
    /* A closed standard stream's number would go to a file of ours, which messages would then
     * damage. */
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++) {
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) < 0)
            break;
    }
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* An arena per thread would each keep its own peak, and together exceed memory=. */
    mallopt(M_ARENA_MAX, 2);
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) == 0) {
        files.rlim_cur = files.rlim_max;
        setrlimit(RLIMIT_NOFILE, &files);
    }
}

void lm_daemon_hold_signals(void)
{
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    sigaddset(&ending, SIGHUP);
    pthread_sigmask(SIG_BLOCK, &ending, NULL);
}
