/* How far the kernel reads ahead. A stream goes faster in large pieces, but a column reader would
 * fetch that much again past each column. The kernel has one setting for the mount, and a file
 * keeps the value it was opened under, so it is set before each open is answered. Only root may
 * set it. A wrong guess, or two opens at once, costs only time or bytes. */
#pragma once

#include <pthread.h>
#include <stdint.h>
#include <sys/types.h>

enum {
    LM_SEEKERS = 61
};

struct lm_kernel_window {
    pthread_mutex_t lock;
    int fd; /* of the setting; -1 if it is not ours to change */
    unsigned present_kib;
    pid_t seekers[LM_SEEKERS];
};

void lm_kernel_window_init(struct lm_kernel_window *window);
/* Takes charge of the setting of the mount that has this device, if it may. */
void lm_kernel_window_adopt(struct lm_kernel_window *window, dev_t device);
/* process is about to get a handle for a file of size bytes. */
void lm_kernel_window_choose(struct lm_kernel_window *window, pid_t process, uint64_t size);
/* process began to read a file far from its start, as at a footer. */
void lm_kernel_window_note_seeker(struct lm_kernel_window *window, pid_t process);
void lm_kernel_window_clear(struct lm_kernel_window *window);
