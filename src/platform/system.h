/* The system's services that belong to no larger group.
 *
 * Aligned memory is not among them. Every block comes from the host's hook, so whatever needs more
 * alignment than that gives asks for a larger block, and aligns itself inside it. */
#ifndef RL_PLATFORM_SYSTEM_H
#define RL_PLATFORM_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>

/* Fills `bytes` with random bytes that are fit for a secret. False if the system gives none. */
bool rl_system_random(unsigned char *bytes, size_t size);

/* Asks the C library to return its free pages to the operating system, where it has a call for
 * that. Otherwise it keeps all that lie below its highest block. */
void rl_return_free_pages(void);

#endif
