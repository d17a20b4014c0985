/* The calls of files.h, for POSIX. */
#include "src/platform/features.h"

#include "src/platform/files.h"

#ifndef _WIN32
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MAX_LINKS = 40 };

int rl_stream_open(const char *path, FILE **stream) {
    *stream = fopen(path, "rb");
    return *stream ? 0 : errno;
}

int rl_file_open(const char *path, FILE **file, int64_t *size) {
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) {
        return errno;
    }
    struct stat status = {0};
    int error = fstat(descriptor, &status) != 0 ? errno
                : S_ISREG(status.st_mode)       ? 0
                                                : RL_NOT_A_FILE;
    if (!error && !(*file = fdopen(descriptor, "rb"))) {
        error = errno;
    }
    if (error) {
        close(descriptor);
    }
    *size = status.st_size;
    return error;
}

int rl_file_seek(FILE *file, int64_t offset) {
    return fseeko(file, (off_t)offset, SEEK_SET) == 0 ? 0 : errno;
}

static int stat_file(const char *path, struct stat *status) {
    return stat(path, status) != 0 ? errno : S_ISREG(status->st_mode) ? 0 : RL_NOT_A_FILE;
}

int rl_file_inspect(const char *path, bool *has_hard_links) {
    struct stat status;
    int error = stat_file(path, &status);
    *has_hard_links = !error && status.st_nlink > 1;
    return error;
}

/* The length of a path up to and including its last slash. */
static size_t folder_length(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? (size_t)(slash - path) + 1 : 0;
}

/* Opens and locks the first temporary file beside `path` that no other process is writing to, and
 * stores its name in `temporary`. A file that a killed process left behind is thus reused, so they
 * do not pile up. Returns the descriptor, or -1 with errno set. */
static int open_temporary(const char *path, char *temporary) {
    int folder = (int)folder_length(path);
    for (int attempt = 0; attempt < RL_MAX_WRITERS; attempt++) {
        if (snprintf(temporary, RL_PATH_SIZE, "%.*s.%.200s.%d.tmp", folder, path, path + folder,
                     attempt) >= RL_PATH_SIZE) {
            errno = ENAMETOOLONG;
            break;
        }
        struct stat opened, named;
        int file = open(temporary, O_WRONLY | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0666);
        if (file < 0) {
            int error = errno;
            if (lstat(temporary, &named) == 0) {
                continue;
            }
            errno = error;
            break;
        }
        bool locked = flock(file, LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK;
        /* Its last writer may have renamed it since it was opened. */
        if (locked && fstat(file, &opened) == 0 && lstat(temporary, &named) == 0 &&
            opened.st_ino == named.st_ino && S_ISREG(opened.st_mode) && opened.st_nlink == 1) {
            return file;
        }
        close(file);
        errno = EBUSY;
    }
    return -1;
}

/* On macOS, fsync() leaves the bytes in the drive's cache. Some file systems cannot sync at all. */
static int sync_file(int file) {
#ifdef F_FULLFSYNC
    if (fcntl(file, F_FULLFSYNC) == 0) {
        return 0;
    }
#endif
    return fsync(file) == 0 || errno == EINVAL ? 0 : errno;
}

static int write_all(int file, const char *bytes, size_t size) {
    if (ftruncate(file, 0) != 0) {
        return errno;
    }
    for (size_t done = 0; done < size;) {
        ssize_t count = write(file, bytes + done, size - done);
        if (count < 0 && errno != EINTR) {
            return errno;
        }
        done += count > 0 ? (size_t)count : 0;
    }
    return sync_file(file);
}

/* Syncs the folder of a file, where the file system can, so that a rename survives a power cut. It
 * cuts the file's name off `path`. */
static void sync_folder(char *path) {
    path[folder_length(path)] = '\0';
    int folder = open(*path ? path : ".", O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        sync_file(folder);
        close(folder);
    }
}

/* There need be no file yet at the end of the chain. */
int rl_follow_links(const char *path, char out[RL_PATH_SIZE]) {
    char target[RL_PATH_SIZE];
    size_t folder = 0;
    for (int links = 0; links < MAX_LINKS; links++) {
        if ((size_t)snprintf(out + folder, RL_PATH_SIZE - folder, "%s", path) >=
            RL_PATH_SIZE - folder) {
            return ENAMETOOLONG;
        }
        ssize_t length = readlink(out, target, sizeof target - 1);
        if (length < 0) {
            return 0;
        }
        target[length] = '\0';
        path = target;
        folder = *target == '/' ? 0 : folder_length(out);
    }
    return ELOOP;
}

/* Gives a file the owner, group and permissions of the one that it replaces, as far as the system
 * allows. A user who may not give a file away may still choose its group. */
static void copy_access(int file, const struct stat *old) {
    bool group_kept =
        fchown(file, old->st_uid, old->st_gid) == 0 || fchown(file, (uid_t)-1, old->st_gid) == 0;
    (void)group_kept;
    fchmod(file, old->st_mode & 0777);
}

int rl_file_replace(const char *path, const char *bytes, size_t size) {
    char target[RL_PATH_SIZE], temporary[RL_PATH_SIZE];
    struct stat old;
    int error = rl_follow_links(path, target);
    error = error ? error : stat_file(target, &old);
    bool exists = !error;
    if (exists ? access(target, W_OK) != 0 : error != ENOENT) {
        return exists ? errno : error;
    }
    int file = open_temporary(target, temporary);
    if (file < 0) {
        return errno;
    }
    if (exists) {
        copy_access(file, &old);
    }
    error = bytes ? write_all(file, bytes, size) : 0;
    if (bytes && !error && rename(temporary, target) != 0) {
        error = errno;
    }
    if (error || !bytes) {
        unlink(temporary);
    }
    close(file);
    sync_folder(temporary);
    return error;
}

int rl_file_remove(const char *path) {
    return unlink(path) == 0 ? 0 : errno;
}

int rl_folder_make(const char *path) {
    return mkdir(path, 0777) == 0 || errno == EEXIST ? 0 : errno;
}

int rl_folder_list(const char *path, bool (*visit)(void *context, const char *name),
                   void *context) {
    DIR *folder = opendir(path);
    if (!folder) {
        return errno;
    }
    const struct dirent *entry;
    do {
        errno = 0;
        entry = readdir(folder);
    } while (entry && visit(context, entry->d_name));
    int error = entry ? 0 : errno;
    closedir(folder);
    return error;
}

#endif
