/* Keys from credential_process, or from the AWS CLI. A command's arguments and all that it prints
 * may be secret, so errors quote neither. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "aws/key_sources.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/thread.h"

enum {
    MAX_OUTPUT_BYTES = 64 << 10,
    EXIT_POLL_MS = 5,
};

/* Returns an errno. The child gets no descriptor of ours, and a process group of its own. */
static int spawn(char **words, char **variables, const char *directory, int output_fd, pid_t *pid)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, output_fd, STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (access(directory, X_OK) == 0)
        posix_spawn_file_actions_addchdir_np(&actions, directory);

    posix_spawnattr_t attributes;
    sigset_t signals;
    posix_spawnattr_init(&attributes);
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF |
                                              POSIX_SPAWN_SETPGROUP);
    int failure = posix_spawnp(pid, words[0], &actions, &attributes, words, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return failure;
}

static void drain(int fd, GString *output)
{
    char buffer[4096];
    for (ssize_t got;
         output->len <= MAX_OUTPUT_BYTES && (got = read(fd, buffer, sizeof buffer)) > 0;)
        g_string_append_len(output, buffer, got);
}

/* Waits for the exit and not for the pipe's end, which an agent that it started may hold open. */
static enum lm_code collect(pid_t pid, int fd, int64_t timeout_ms, GString *output, int *status,
                            struct lm_error *err)
{
    int64_t deadline = lm_monotonic_ms() + timeout_ms;
    for (;;) {
        bool ended = waitpid(pid, status, WNOHANG) != 0;
        drain(fd, output);
        if (ended)
            return LM_OK;
        if (output->len > MAX_OUTPUT_BYTES)
            lm_fail(err, LM_INVALID, "printed more than %d bytes", MAX_OUTPUT_BYTES);
        else if (lm_monotonic_ms() >= deadline)
            lm_fail(err, LM_IO, "did not finish in time; it must not wait for input");
        else if (lm_sleep_ms(EXIT_POLL_MS, err) == LM_OK)
            continue;
        kill(-pid, SIGKILL);
        waitpid(pid, status, 0);
        return err->code;
    }
}

static enum lm_code run(const struct lm_key_context *context, char **words, char **variables,
                        GString *output, struct lm_error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return lm_fail_errno(err, errno, "cannot make a pipe");
    LM_SCOPED_FD int reading = ends[0];
    LM_SCOPED_FD int writing = ends[1];
    fcntl(reading, F_SETFL, O_NONBLOCK);
    pid_t pid;
    int failure = spawn(words, variables, context->config.directory, writing, &pid);
    if (failure)
        return lm_fail_errno(err, failure, "cannot be started");
    int status = 0;
    LM_TRY(collect(pid, reading, lm_keys_timeout_ms(context), output, &status, err));
    if (status != 0)
        return lm_fail(err, LM_DENIED, "ended with %s %d; run it yourself to see why",
                       WIFEXITED(status) ? "status" : "signal",
                       WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
    return LM_OK;
}

enum lm_code lm_keys_from_process(const struct lm_key_context *context, const char *command,
                                  struct lm_aws_keys **keys, struct lm_error *err)
{
    g_auto(GStrv) words = NULL;
    if (!g_shell_parse_argv(command, NULL, &words, NULL))
        return lm_fail(err, LM_INVALID, "credential_process is not a command; check its quotes");
    g_autofree char *origin = g_strdup_printf("credential_process %s", words[0]);
    g_autoptr(GString) output = g_string_new(NULL);
    if (run(context, words, environ, output, err) != LM_OK)
        return lm_error_wrap(err, "%s", origin);
    return lm_keys_from_json(output, origin, keys, err);
}

/* A CLI that is too old to know a profile's kind would go on to these, and give another identity.
 */
static GStrv variables_without_other_keys(void)
{
    static const char *const others[] = {"AWS_ACCESS_KEY_ID",
                                         "AWS_SECRET_ACCESS_KEY",
                                         "AWS_WEB_IDENTITY_TOKEN_FILE",
                                         "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
                                         "AWS_CONTAINER_CREDENTIALS_FULL_URI",
                                         "AWS_CREDENTIAL_FILE"};
    GStrv variables = g_get_environ();
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        variables = g_environ_unsetenv(variables, others[i]);
    variables = g_environ_setenv(variables, "BOTO_CONFIG", "/dev/null", true);
    return g_environ_setenv(variables, "AWS_EC2_METADATA_DISABLED", "true", true);
}

enum lm_code lm_keys_from_cli(const struct lm_key_context *context, const char *profile,
                              const char *sign_in, struct lm_aws_keys **keys, struct lm_error *err)
{
    const char *words[] = {"aws",       "configure", "export-credentials",
                           "--profile", profile,     "--format",
                           "process",   NULL};
    g_auto(GStrv) variables = variables_without_other_keys();
    g_autofree char *origin =
        g_strdup_printf("'aws configure export-credentials --profile %s'", profile);
    g_autoptr(GString) output = g_string_new(NULL);
    enum lm_code code = run(context, (char **)words, variables, output, err);
    if (code == LM_OK)
        return lm_keys_from_json(output, origin, keys, err);
    if (code == LM_NOT_FOUND)
        return lm_fail(err, LM_DENIED,
                       "profile '%s' signs in with '%s', which needs version 2 of the AWS CLI; put "
                       "'aws' on the mount's PATH",
                       profile, sign_in);
    return lm_fail(err, code, "%s %s, or sign in again with '%s --profile %s'", origin, err->text,
                   sign_in, profile);
}
