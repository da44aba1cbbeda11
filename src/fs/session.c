/* Mounting, serving, and stopping in order. */
#include "lakemount/fs/fs.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "fs/handshake.h"
#include "fs/housekeeping.h"
#include "fs/nodes.h"
#include "fs/snapshot/snapshot_lru.h"
#include "fs/staging/known_stages.h"
#include "lakemount/base/clock.h"
#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/view/file.h"

enum {
    MOST_THREADS = 512, /* only metadata loads and commands hold one while they wait */
    MOST_IDLE_THREADS = 16,
    COMMIT_GRACE_MS = 5000, /* for a commit that was sent to get its reply */
    DRAIN_MS = 60000,
    WAKE_SIGNAL = SIGUSR1,
};

/* libfuse reports why a mount failed only through its log. */
static _Thread_local char last_fuse_message[256];
static _Thread_local bool mounting;

__attribute__((format(printf, 2, 0))) static void log_fuse(enum fuse_log_level level,
                                                           const char *format, va_list args)
{
    g_vsnprintf(last_fuse_message, sizeof last_fuse_message, format, args);
    g_strchomp(last_fuse_message);
    if (!mounting)
        lm_log(level <= FUSE_LOG_WARNING ? LM_WARNING : LM_DEBUG, "%s", last_fuse_message);
}

static enum lm_code check_device(struct lm_error *err)
{
    if (access("/dev/fuse", R_OK | W_OK) == 0)
        return LM_OK;
    if (errno == ENOENT)
        return lm_fail(err, LM_IO,
                       "FUSE is unusable: there is no /dev/fuse; run 'modprobe fuse', or start the "
                       "container with --device /dev/fuse");
    return lm_fail(err, LM_DENIED,
                   "FUSE is unusable: this user may not open /dev/fuse; ask for access to it, or "
                   "mount as root");
}

/* Of whatever is at path now, or 0. It asks for no attribute, so the kernel sends no request. */
static dev_t device_at(const char *path)
{
    struct statx status;
    if (statx(AT_FDCWD, path, AT_STATX_DONT_SYNC, 0, &status) != 0)
        return 0;
    return makedev(status.stx_dev_major, status.stx_dev_minor);
}

/* libfuse unmounts by path, and after a lazy unmount another mount may be there. It leaves the path
 * alone if its descriptor polls as disconnected, as a pipe with no reader does. */
static void detach(struct lm_fs *fs)
{
    int ends[2];
    if (fs->device && device_at(fs->options.context.mountpoint) != fs->device &&
        pipe2(ends, O_CLOEXEC) == 0) {
        dup3(ends[1], fuse_session_fd(fs->session), O_CLOEXEC);
        close(ends[0]);
        close(ends[1]);
    }
    fuse_session_unmount(fs->session);
}

static enum lm_code attach(struct lm_fs *fs, struct lm_error *err)
{
    const struct lm_fs_options *options = &fs->options;
    g_autofree char *name = g_strconcat("fsname=", options->context.source, NULL);
    char *fixed = NULL;
    fuse_opt_add_opt(&fixed, "subtype=lakemount,default_permissions");
    fuse_opt_add_opt_escaped(&fixed, name);
    char *argv[] = {(char *)"lakemount",
                    (char *)"-o",
                    fixed,
                    (char *)"-o",
                    (char *)options->kernel_options,
                    NULL};
    struct fuse_args args = FUSE_ARGS_INIT(*options->kernel_options ? 5 : 3, argv);

    mounting = true;
    fuse_set_log_func(log_fuse);
    fs->session = fuse_session_new(&args, &lm_fuse_operations, sizeof lm_fuse_operations, fs);
    bool mounted = fs->session && fuse_session_mount(fs->session, options->context.mountpoint) == 0;
    mounting = false;
    fuse_opt_free_args(&args);
    free(fixed);
    if (mounted) {
        fs->device = device_at(options->context.mountpoint);
        return LM_OK;
    }
    return lm_fail(err, LM_IO,
                   "cannot mount on %s: %s; mounting needs root with CAP_SYS_ADMIN, or fusermount3 "
                   "from the fuse3 package",
                   options->context.mountpoint,
                   *last_fuse_message ? last_fuse_message : "FUSE refused");
}

enum lm_code lm_fs_mount(const struct lm_fs_options *options, struct lm_fs **mounted,
                         struct lm_error *err)
{
    LM_TRY(check_device(err));
    struct lm_fs *fs = g_new0(struct lm_fs, 1);
    fs->options = *options;
    fs->lake_options = lm_lake_options(options->context.lake);
    pthread_rwlock_init(&fs->staged_names, NULL);
    pthread_mutex_init(&fs->handles_lock, NULL);
    lm_nodes_init(fs);
    fs->root = lm_root_new(fs);
    fs->snapshot_lru = lm_snapshot_lru_new(fs);
    fs->known_stages = lm_known_stages_new(fs);
    fs->passed_ranges = g_async_queue_new_full(g_free);
    if (lm_views_new(fs->lake_options, options->rows_max, &fs->views, err) != LM_OK ||
        attach(fs, err) != LM_OK || lm_fuse_init(fs->session, err) != LM_OK ||
        lm_housekeeping_start(fs, &fs->housekeeping, err) != LM_OK) {
        lm_fs_free(fs);
        return err->code;
    }
    *mounted = fs;
    return LM_OK;
}

struct supervisor {
    struct lm_fs *fs;
    pthread_t serving_thread;
    atomic_bool loop_ended;
    void (*stop_network)(void *context);
    void *context;
};

static void wait_for_answers(const struct lm_fs *fs, int64_t limit_ms)
{
    for (int64_t end = lm_monotonic_ms() + limit_ms; fs->unanswered > 0 && lm_monotonic_ms() < end;)
        g_usleep(2000);
}

static void *supervise(void *argument)
{
    struct supervisor *supervisor = argument;
    struct lm_fs *fs = supervisor->fs;
    sigset_t ending;
    sigemptyset(&ending);
    sigaddset(&ending, SIGINT);
    sigaddset(&ending, SIGTERM);
    /* sigwait would take even a signal that nohup has had ignored. */
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) != 0 || hangup.sa_handler != SIG_IGN)
        sigaddset(&ending, SIGHUP);
    int received = 0;
    sigwait(&ending, &received);
    if (!supervisor->loop_ended)
        lm_log(LM_INFO, "stopping on SIG%s", sigabbrev_np(received));

    fs->stopping = true;
    wait_for_answers(fs, COMMIT_GRACE_MS);
    supervisor->stop_network(supervisor->context);
    lm_housekeeping_stop(g_steal_pointer(&fs->housekeeping));
    /* libfuse's loop looks at its flag only when a signal wakes it. */
    while (!supervisor->loop_ended) {
        fuse_session_exit(fs->session);
        pthread_kill(supervisor->serving_thread, WAKE_SIGNAL);
        g_usleep(5000);
    }
    wait_for_answers(fs, DRAIN_MS);
    return NULL;
}

static void on_wake(G_GNUC_UNUSED int signal_number)
{
}

enum lm_code lm_fs_serve(struct lm_fs *fs, void (*stop_network)(void *context), void *context,
                         struct lm_error *err)
{
    struct supervisor supervisor = {fs, pthread_self(), false, stop_network, context};
    pthread_t thread;
    sigaction(WAKE_SIGNAL, &(struct sigaction){.sa_handler = on_wake}, NULL);
    LM_TRY(lm_thread_start(&thread, "lm-signals", supervise, &supervisor, err));

    struct fuse_loop_config *config = fuse_loop_cfg_create();
    fuse_loop_cfg_set_max_threads(config, MOST_THREADS);
    fuse_loop_cfg_set_idle_threads(config, MOST_IDLE_THREADS);
    int result = fuse_session_loop_mt(fs->session, config);
    fuse_loop_cfg_destroy(config);

    supervisor.loop_ended = true;
    pthread_kill(thread, SIGINT);
    pthread_join(thread, NULL);
    /* A worker that is taking a request at the moment of an unmount gets ECONNABORTED. */
    if (result >= 0 || result == -ECONNABORTED)
        return LM_OK;
    return lm_fail_errno(err, -result, "serving %s failed", fs->options.context.mountpoint);
}

void lm_fs_free(struct lm_fs *fs)
{
    if (!fs)
        return;
    fs->stopping = true;
    lm_housekeeping_stop(fs->housekeeping);
    lm_snapshot_lru_free(fs->snapshot_lru);
    lm_known_stages_free(fs->known_stages);
    g_async_queue_unref(fs->passed_ranges);
    if (fs->session) {
        detach(fs);
        fuse_session_destroy(fs->session);
    }
    lm_handles_destroy(fs);
    lm_nodes_destroy(fs);
    lm_views_free(fs->views);
    pthread_rwlock_destroy(&fs->staged_names);
    pthread_mutex_destroy(&fs->handles_lock);
    g_free(fs);
}
