/* The private module relics.saves.disk: the file system, for saves. A function that fails returns
 * nil, the reason, and whether the file was missing.
 *
 * Writes are atomic: the bytes go to a temporary file beside the target, which is synced and then
 * renamed over it. A failure or a crash leaves the old file whole. */
#define _DEFAULT_SOURCE /* flock() */

#include "bindings/saves/saves.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

enum { NOT_A_FILE = -1, MAX_WRITERS = 100, MAX_LINKS = 40 };

/* Pushes a function's results for `error`, which is zero, an errno or NOT_A_FILE. */
static int push_result(lua_State *L, int error) {
    if (!error) {
        lua_pushboolean(L, true);
        return 1;
    }
    lua_pushnil(L);
    lua_pushstring(L, error == NOT_A_FILE ? "it is not a regular file" : strerror(error));
    lua_pushboolean(L, error == ENOENT);
    return 3;
}

static int stat_file(const char *path, struct stat *status) {
    return stat(path, status) != 0 ? errno : S_ISREG(status->st_mode) ? 0 : NOT_A_FILE;
}

static void close_descriptor(void *block) {
    if (*(int *)block >= 0) {
        close(*(int *)block);
    }
}

/* read(path, [count]) -> bytes: all of them, the first `count`, or the last `-count` */
static int files_read(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    lua_Integer wanted = luaL_optinteger(L, 2, LUA_MAXINTEGER);
    int *file = rlua_guard(L, rlua_state_of(L), sizeof *file, close_descriptor);
    *file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status = {0};
    int error = *file < 0 || fstat(*file, &status) != 0 ? errno
                : S_ISREG(status.st_mode)               ? 0
                                                        : NOT_A_FILE;
    off_t start = wanted < 0 && status.st_size + wanted > 0 ? status.st_size + wanted : 0;
    off_t end = wanted >= 0 && wanted < status.st_size ? wanted : status.st_size;
    size_t size = error ? 0 : (size_t)(end - start), done = 0;
    luaL_Buffer buffer;
    char *bytes = luaL_buffinitsize(L, &buffer, size);
    for (ssize_t count = 1; count && !error && done < size;) {
        count = pread(*file, bytes + done, size - done, start + (off_t)done);
        error = count < 0 && errno != EINTR ? errno : 0;
        done += count > 0 ? (size_t)count : 0;
    }
    rlua_guard_end(file);
    luaL_pushresultsize(&buffer, done);
    return error ? push_result(L, error) : 1;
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
    for (int attempt = 0; attempt < MAX_WRITERS; attempt++) {
        if (snprintf(temporary, PATH_MAX, "%.*s.%.200s.%d.tmp", folder, path, path + folder,
                     attempt) >= PATH_MAX) {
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
    return fsync(file) == 0 || errno == EINVAL ? 0 : errno; /* Some file systems cannot sync. */
}

/* Syncs the folder of a file, where the file system can, so that a rename survives a power cut. It
 * cuts the file's name off `path`. */
static void sync_folder(char *path) {
    path[folder_length(path)] = '\0';
    int folder = open(*path ? path : ".", O_RDONLY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

/* Stores in `out` the path that a chain of symbolic links ends at, even if no file is there yet.
 * Replacing that file leaves the links in place. Returns zero or an errno. */
static int follow_links(const char *path, char *out) {
    char target[PATH_MAX];
    size_t folder = 0;
    for (int links = 0; links < MAX_LINKS; links++) {
        if ((size_t)snprintf(out + folder, PATH_MAX - folder, "%s", path) >= PATH_MAX - folder) {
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

/* Replaces a file atomically. If `bytes` is NULL, it only checks that the file could be written.
 * Returns zero, an errno or NOT_A_FILE. */
static int replace_file(const char *given, const char *bytes, size_t size) {
    char path[PATH_MAX], temporary[PATH_MAX];
    struct stat old;
    int error = follow_links(given, path);
    error = error ? error : stat_file(path, &old);
    bool exists = !error;
    if (exists ? access(path, W_OK) != 0 : error != ENOENT) {
        return exists ? errno : error;
    }
    int file = open_temporary(path, temporary);
    if (file < 0) {
        return errno;
    }
    if (exists) {
        copy_access(file, &old);
    }
    error = bytes ? write_all(file, bytes, size) : 0;
    if (bytes && !error && rename(temporary, path) != 0) {
        error = errno;
    }
    if (error || !bytes) {
        unlink(temporary);
    }
    close(file);
    sync_folder(temporary);
    return error;
}

/* write(path, [bytes]) -> true */
static int files_write(lua_State *L) {
    size_t size;
    const char *bytes = luaL_optlstring(L, 2, NULL, &size);
    return push_result(L, replace_file(luaL_checkstring(L, 1), bytes, size));
}

/* isRegular(path) -> whether what is there is a regular file */
static int files_is_regular(lua_State *L) {
    struct stat status;
    int error = stat_file(luaL_checkstring(L, 1), &status);
    lua_pushboolean(L, false);
    return error == NOT_A_FILE ? 1 : push_result(L, error);
}

/* hasHardLinks(path) -> whether it is a file that has other names too */
static int files_has_hard_links(lua_State *L) {
    struct stat status;
    lua_pushboolean(L, stat_file(luaL_checkstring(L, 1), &status) == 0 && status.st_nlink > 1);
    return 1;
}

/* followLinks(path) -> the path that a chain of symbolic links ends at */
static int files_follow_links(lua_State *L) {
    char path[PATH_MAX];
    int error = follow_links(luaL_checkstring(L, 1), path);
    lua_pushstring(L, error ? NULL : path);
    return error ? push_result(L, error) : 1;
}

/* remove(path) -> true */
static int files_remove(lua_State *L) {
    return push_result(L, unlink(luaL_checkstring(L, 1)) == 0 ? 0 : errno);
}

/* makeFolder(path) -> true, even if it exists */
static int files_make_folder(lua_State *L) {
    return push_result(L, mkdir(luaL_checkstring(L, 1), 0777) == 0 || errno == EEXIST ? 0 : errno);
}

static void close_folder(void *block) {
    if (*(DIR **)block) {
        closedir(*(DIR **)block);
    }
}

/* list(path) -> the names in a folder, with "." and "..", in no fixed order */
static int files_list(lua_State *L) {
    const char *path = luaL_checkstring(L, 1);
    DIR **folder = rlua_guard(L, rlua_state_of(L), sizeof *folder, close_folder);
    lua_newtable(L);
    *folder = opendir(path);
    if (!*folder) {
        return push_result(L, errno);
    }
    lua_Integer count = 0;
    for (const struct dirent *entry; (entry = readdir(*folder));) {
        lua_pushstring(L, entry->d_name);
        lua_rawseti(L, -2, ++count);
    }
    rlua_guard_end((void *)folder);
    return 1;
}

/* now() -> the time in UTC as ISO 8601 text, to the microsecond */
static int files_now(lua_State *L) {
    struct timespec now = {0};
    struct tm parts = {0};
    char text[64];
    clock_gettime(CLOCK_REALTIME, &now);
    gmtime_r(&now.tv_sec, &parts);
    size_t length = strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(text + length, sizeof text - length, ".%06ld+00:00", now.tv_nsec / 1000);
    lua_pushstring(L, text);
    return 1;
}

int rlua_open_save_files(lua_State *L) {
    static const luaL_Reg functions[] = {{"followLinks", files_follow_links},
                                         {"hasHardLinks", files_has_hard_links},
                                         {"isRegular", files_is_regular},
                                         {"list", files_list},
                                         {"makeFolder", files_make_folder},
                                         {"now", files_now},
                                         {"read", files_read},
                                         {"remove", files_remove},
                                         {"write", files_write},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}
