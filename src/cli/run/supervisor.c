#include "cli/run/supervisor.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "cli/client/output.h"

enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
    EXIT_SIGNALLED = 128,
};

enum lm_code lm_supervisor_prepare(struct lm_error *err)
{
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) != 0)
        return lm_fail_errno(err, errno, "can't follow the command's descendants");
    return LM_OK;
}

/* The terminal's stop signals are left out: they must stop this process too. */
static sigset_t awaited_signals(void)
{
    static const int numbers[] = {SIGCHLD, SIGHUP,  SIGINT,  SIGQUIT,  SIGTERM, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGCONT, SIGWINCH, SIGABRT, SIGPWR};
    sigset_t set;
    sigemptyset(&set);
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        sigaddset(&set, numbers[i]);
    for (int number = SIGRTMIN; number <= SIGRTMAX; number++)
        sigaddset(&set, number);
    return set;
}

static _Noreturn void become_command(char **command, pid_t supervisor, const sigset_t *mask,
                                     const struct sigaction *on_child)
{
    /* Without the supervisor the command would go on unpinned. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != supervisor)
        _exit(EXIT_NOT_EXECUTABLE);
    sigaction(SIGCHLD, on_child, NULL);
    sigprocmask(SIG_SETMASK, mask, NULL);
    execvp(command[0], command);
    int errnum = errno;
    lm_complain("run: %s: %s", command[0], g_strerror(errnum));
    _exit(errnum == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/* The terminal signals the whole process group, so the command has its own copy; but a hang-up goes
 * to the session's leader alone. */
static bool command_got_it_too(const siginfo_t *info)
{
    if (info->si_code != SI_KERNEL || info->si_signo == SIGALRM)
        return false;
    return info->si_signo != SIGHUP || getsid(0) != getpid();
}

/* Also collects the orphans that have ended. */
static bool reap(pid_t child, int *wait_status)
{
    int status = 0;
    for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (ended == child) {
            *wait_status = status;
            return true;
        }
    }
    return false;
}

enum lm_code lm_supervisor_run(char **command, int *wait_status, struct lm_error *err)
{
    sigset_t awaited = awaited_signals();
    sigset_t mask;
    struct sigaction on_child;
    sigprocmask(SIG_BLOCK, &awaited, &mask);
    /* An inherited SIG_IGN would discard the command's status. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &on_child);

    pid_t supervisor = getpid();
    fflush(NULL);
    pid_t child = fork();
    if (child < 0)
        return lm_fail_errno(err, errno, "can't start %s", command[0]);
    if (child == 0)
        become_command(command, supervisor, &mask, &on_child);
    while (!reap(child, wait_status)) {
        siginfo_t info;
        int number = sigwaitinfo(&awaited, &info);
        if (number > 0 && number != SIGCHLD && !command_got_it_too(&info))
            kill(child, number);
    }
    return LM_OK;
}

int lm_supervisor_pass_on(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    int number = WTERMSIG(wait_status);
    /* Our core would overwrite the command's. */
    prctl(PR_SET_DUMPABLE, 0);
    fflush(NULL);
    signal(number, SIG_DFL);
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, number);
    sigprocmask(SIG_UNBLOCK, &set, NULL);
    raise(number);
    return EXIT_SIGNALLED + number;
}
