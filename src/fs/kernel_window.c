#include "lakemount/fs/kernel_window.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include "lakemount/base/file.h"
#include "lakemount/base/log.h"
#include "lakemount/base/thread.h"

enum {
    DEFAULT_KIB = 128,
    /* POSIX_FADV_SEQUENTIAL doubles this, to the most that one FUSE request carries. */
    WIDE_KIB = 512,
    SMALLEST_WIDE_FILE = 16 << 20,
};

/* 0 if it can't be read. */
static unsigned read_setting(int fd)
{
    char text[16] = "";
    return pread(fd, text, sizeof text - 1, 0) > 0 ? (unsigned)g_ascii_strtoull(text, NULL, 10) : 0;
}

static bool write_setting(int fd, unsigned kib)
{
    char text[16];
    int length = g_snprintf(text, sizeof text, "%u", kib);
    return pwrite(fd, text, (size_t)length, 0) == length;
}

/* Copiers and checksummers have one thread, and query engines a pool. */
static bool has_one_thread(pid_t process)
{
    g_autofree char *threads = g_strdup_printf("/proc/%d/task", process);
    struct stat status;
    return stat(threads, &status) == 0 && status.st_nlink == 2 + 1;
}

static pid_t *seeker_slot(struct lm_kernel_window *window, pid_t process)
{
    return &window->seekers[(unsigned)process % LM_SEEKERS];
}

void lm_kernel_window_init(struct lm_kernel_window *window)
{
    *window = (struct lm_kernel_window){.fd = -1, .present_kib = DEFAULT_KIB};
    pthread_mutex_init(&window->lock, NULL);
}

void lm_kernel_window_adopt(struct lm_kernel_window *window, dev_t device)
{
    g_autofree char *path =
        g_strdup_printf("/sys/class/bdi/%u:%u/read_ahead_kb", major(device), minor(device));
    window->fd = open(path, O_RDWR | O_CLOEXEC);
}

void lm_kernel_window_choose(struct lm_kernel_window *window, pid_t process, uint64_t size)
{
    bool may_stream = size >= SMALLEST_WIDE_FILE && has_one_thread(process);
    LM_LOCKED(&window->lock);
    unsigned kib = may_stream && *seeker_slot(window, process) != process ? WIDE_KIB : DEFAULT_KIB;
    if (window->fd < 0 || kib == window->present_kib)
        return;
    if (read_setting(window->fd) == window->present_kib && write_setting(window->fd, kib)) {
        window->present_kib = kib;
        return;
    }
    lm_log(LM_INFO, "the mount's read_ahead_kb was set from outside, and is left as it is");
    lm_close_variable(&window->fd);
    window->fd = -1;
}

void lm_kernel_window_note_seeker(struct lm_kernel_window *window, pid_t process)
{
    LM_LOCKED(&window->lock);
    *seeker_slot(window, process) = process;
}

void lm_kernel_window_clear(struct lm_kernel_window *window)
{
    lm_close_variable(&window->fd);
    pthread_mutex_destroy(&window->lock);
}
