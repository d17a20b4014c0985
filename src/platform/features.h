/* Asks the C library for the system's own functions, which -std=c11 hides. It must come before any
 * system header, so each source file of this layer includes it first. */
#ifndef RL_PLATFORM_FEATURES_H
#define RL_PLATFORM_FEATURES_H

#ifdef _WIN32
#ifndef _CRT_RAND_S
#define _CRT_RAND_S
#endif
#else
/* _POSIX_C_SOURCE would hide flock() everywhere, and F_FULLFSYNC on macOS. */
#ifndef _DEFAULT_SOURCE
#define _DEFAULT_SOURCE 1
#endif
#ifndef _DARWIN_C_SOURCE
#define _DARWIN_C_SOURCE 1
#endif
/* Without this, a 32-bit program cannot inspect or list files on a large file system. */
#ifndef _FILE_OFFSET_BITS
#define _FILE_OFFSET_BITS 64
#endif
#endif

#endif
