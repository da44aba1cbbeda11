/* Gives a command the chance to clean up when it is told to stop. */
#pragma once

/* Calls handler for the first SIGHUP, SIGINT or SIGTERM; the same signal again kills. One that the
 * process was started to ignore, as under nohup, stays ignored. */
void lm_catch_interruption(void (*handler)(int number));
