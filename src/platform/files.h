/* Files and folders. A path is bytes on POSIX, and UTF-8 on Windows, where either slash separates
 * its parts. A function that returns an int gives zero, an errno or RL_NOT_A_FILE. */
#ifndef RL_PLATFORM_FILES_H
#define RL_PLATFORM_FILES_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum {
    RL_NOT_A_FILE = -1,  /* The path names a folder, a pipe or a device. */
    RL_PATH_SIZE = 4096, /* The size of the longest path, with its terminating zero. */
    RL_MAX_WRITERS = 100 /* How many processes can replace one file at once. */
};

/* The characters that separate the parts of a path. */
#ifdef _WIN32
#define RL_SEPARATORS "/\\"
#else
#define RL_SEPARATORS "/"
#endif

/* Opens anything that can be read from start to end, even a pipe. Close it with fclose(). */
int rl_stream_open(const char *path, FILE **stream);

/* Opens a regular file for reading, and stores its size. It never waits for a pipe. */
int rl_file_open(const char *path, FILE **file, int64_t *size);

/* Moves to an offset from the start of a file. */
int rl_file_seek(FILE *file, int64_t offset);

/* Succeeds for a regular file, and stores whether it has other names too. */
int rl_file_inspect(const char *path, bool *has_hard_links);

/* Creates or replaces a file atomically. The bytes go to a temporary file beside it, which is
 * synced and then renamed over it, so a failure or a crash leaves the old file whole. A symbolic
 * link stays in place. If `bytes` is NULL, it only checks that the file could be written. */
int rl_file_replace(const char *path, const char *bytes, size_t size);

/* Deletes a file. */
int rl_file_remove(const char *path);

/* Stores the path that a chain of symbolic links ends at, or `path` itself if it is no link. */
int rl_follow_links(const char *path, char out[RL_PATH_SIZE]);

/* Makes a folder. It succeeds if the name is taken. */
int rl_folder_make(const char *path);

/* Calls `visit` with each name in a folder, "." and ".." included, in no fixed order, until it
 * returns false. */
int rl_folder_list(const char *path, bool (*visit)(void *context, const char *name), void *context);

#endif
