/* The calls of files.h, for Windows. Paths are converted to UTF-16, so neither the process's code
 * page nor MAX_PATH limits them. */
#include "src/platform/features.h"

#include "src/platform/files.h"

#ifdef _WIN32
#include "src/platform/win32.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stddef.h>
#include <string.h>
#include <wchar.h>

enum {
    /* A file that is open here can still be written, renamed and deleted, as on POSIX. */
    SHARE_ALL = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
    NOT_REGULAR = FILE_ATTRIBUTE_DIRECTORY | FILE_ATTRIBUTE_DEVICE,
    WIDE_SIZE = RL_PATH_SIZE + 32, /* With room for a prefix, and a temporary file's additions. */
    LARGEST_WRITE = 1 << 24,
    RENAME_ATTEMPTS = 100,
    RENAME_PAUSE_MS = 10
};

/* The errno that is nearest to the last error of the Windows API. */
static int last_errno(void) {
    switch (GetLastError()) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_WRITE_PROTECT:
        return EACCES;
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
        return EBUSY;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_INVALID_NAME:
    case ERROR_BAD_PATHNAME:
        return EINVAL;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER:
        return ENAMETOOLONG;
    case ERROR_NO_UNICODE_TRANSLATION:
        return EILSEQ;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
        return ENOMEM;
    default:
        return EIO;
    }
}

/* Stores the absolute form of a path, with the prefix that lifts MAX_PATH. */
static int widen_path(const char *path, wchar_t out[WIDE_SIZE]) {
    wchar_t given[RL_PATH_SIZE];
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given, RL_PATH_SIZE)) {
        return last_errno();
    }
    wchar_t *full = out + 8;
    DWORD length = GetFullPathNameW(given, RL_PATH_SIZE, full, NULL);
    if (!length || length >= RL_PATH_SIZE) {
        return length ? ENAMETOOLONG : *path ? last_errno() : ENOENT;
    }
    bool on_drive = full[0] != L'\\';
    bool prefixed = !on_drive && (full[2] == L'?' || full[2] == L'.') && full[3] == L'\\';
    const wchar_t *prefix = on_drive ? L"\\\\?\\" : prefixed ? L"" : L"\\\\?\\UNC";
    const wchar_t *rest = on_drive || prefixed ? full : full + 1;
    wmemmove(out + wcslen(prefix), rest, wcslen(rest) + 1);
    wmemcpy(out, prefix, wcslen(prefix));
    /* A colon after the drive's would name a hidden stream inside another file. */
    return wcslen(out) > 6 && wcschr(out + 6, L':') ? EINVAL : 0;
}

/* Opens what exists at a path, even a folder. */
static int open_existing(const wchar_t *path, DWORD access, HANDLE *file) {
    *file =
        CreateFileW(path, access, SHARE_ALL, NULL, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS, NULL);
    return *file == INVALID_HANDLE_VALUE ? last_errno() : 0;
}

static int inspect_handle(HANDLE file, BY_HANDLE_FILE_INFORMATION *status) {
    if (GetFileType(file) != FILE_TYPE_DISK) {
        return RL_NOT_A_FILE;
    }
    if (!GetFileInformationByHandle(file, status)) {
        return last_errno();
    }
    return status->dwFileAttributes & NOT_REGULAR ? RL_NOT_A_FILE : 0;
}

static int inspect_path(const wchar_t *path, BY_HANDLE_FILE_INFORMATION *status) {
    HANDLE file;
    int error = open_existing(path, FILE_READ_ATTRIBUTES, &file);
    if (!error) {
        error = inspect_handle(file, status);
        CloseHandle(file);
    }
    return error;
}

int rl_file_inspect(const char *path, bool *has_hard_links) {
    wchar_t wide[WIDE_SIZE];
    BY_HANDLE_FILE_INFORMATION status = {0};
    int error = widen_path(path, wide);
    error = error ? error : inspect_path(wide, &status);
    *has_hard_links = !error && status.nNumberOfLinks > 1;
    return error;
}

/* _wfopen() would keep an editor from replacing the file while it is read. */
static int open_for_reading(const char *path, bool only_regular, FILE **stream, int64_t *size) {
    wchar_t wide[WIDE_SIZE];
    HANDLE file;
    int error = widen_path(path, wide);
    error = error ? error : open_existing(wide, GENERIC_READ, &file);
    if (error) {
        return error;
    }
    BY_HANDLE_FILE_INFORMATION status = {0};
    error = inspect_handle(file, &status);
    if (!only_regular) {
        error = status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY ? EISDIR : 0;
    }
    int descriptor = error ? -1 : _open_osfhandle((intptr_t)file, _O_RDONLY | _O_BINARY);
    if (descriptor < 0) {
        CloseHandle(file);
        return error ? error : EMFILE;
    }
    *size = (int64_t)status.nFileSizeHigh << 32 | status.nFileSizeLow;
    *stream = _fdopen(descriptor, "rb");
    if (!*stream) {
        _close(descriptor);
    }
    return *stream ? 0 : EMFILE;
}

int rl_stream_open(const char *path, FILE **stream) {
    return open_for_reading(path, false, stream, &(int64_t){0});
}

int rl_file_open(const char *path, FILE **file, int64_t *size) {
    return open_for_reading(path, true, file, size);
}

int rl_file_seek(FILE *file, int64_t offset) {
    return _fseeki64(file, offset, SEEK_SET) == 0 ? 0 : errno;
}

/* If `path` is a link to something, this changes it to the path of that, and returns true. */
static bool follow_link(wchar_t path[WIDE_SIZE]) {
    DWORD attributes = GetFileAttributesW(path);
    HANDLE file;
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_REPARSE_POINT) ||
        open_existing(path, FILE_READ_ATTRIBUTES, &file) != 0) {
        return false;
    }
    wchar_t target[RL_PATH_SIZE];
    DWORD length = GetFinalPathNameByHandleW(file, target, RL_PATH_SIZE, 0);
    CloseHandle(file);
    /* A file that a cloud service keeps is a reparse point too, but leads to itself. */
    bool leads_away = length && length < RL_PATH_SIZE && _wcsicmp(target, path) != 0;
    if (leads_away) {
        wmemcpy(path, target, length + 1);
    }
    return leads_away;
}

int rl_follow_links(const char *path, char out[RL_PATH_SIZE]) {
    wchar_t wide[WIDE_SIZE];
    int error = widen_path(path, wide);
    if (error) {
        return error;
    }
    if (!follow_link(wide)) {
        return snprintf(out, RL_PATH_SIZE, "%s", path) < RL_PATH_SIZE ? 0 : ENAMETOOLONG;
    }
    return WideCharToMultiByte(CP_UTF8, 0, wide, -1, out, RL_PATH_SIZE, NULL, NULL) ? 0
                                                                                    : last_errno();
}

/* Opens the first temporary file beside `path` that no other process is writing to. A file that a
 * killed process left behind is thus reused, so they do not pile up. */
static int open_temporary(const wchar_t *path, HANDLE *file) {
    wchar_t temporary[WIDE_SIZE];
    const wchar_t *name = wcsrchr(path, L'\\') + 1;
    size_t folder = (size_t)(name - path);
    wmemcpy(temporary, path, folder);
    for (int attempt = 0; attempt < RL_MAX_WRITERS; attempt++) {
        swprintf(temporary + folder, WIDE_SIZE - folder, L".%.200ls.%d.tmp", name, attempt);
        *file = CreateFileW(temporary, GENERIC_WRITE | FILE_READ_ATTRIBUTES | DELETE,
                            FILE_SHARE_READ, NULL, OPEN_ALWAYS, FILE_FLAG_OPEN_REPARSE_POINT, NULL);
        if (*file == INVALID_HANDLE_VALUE) {
            int error = last_errno();
            if (error != EBUSY && GetFileAttributesW(temporary) == INVALID_FILE_ATTRIBUTES) {
                return error;
            }
            continue;
        }
        BY_HANDLE_FILE_INFORMATION status;
        if (inspect_handle(*file, &status) == 0 && status.nNumberOfLinks == 1 &&
            !(status.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT)) {
            return 0;
        }
        CloseHandle(*file);
    }
    return EBUSY;
}

static int write_all(HANDLE file, const char *bytes, size_t size) {
    for (DWORD count; size; bytes += count, size -= count) {
        if (!WriteFile(file, bytes, size < LARGEST_WRITE ? (DWORD)size : LARGEST_WRITE, &count,
                       NULL)) {
            return last_errno();
        }
    }
    return SetEndOfFile(file) && FlushFileBuffers(file) ? 0 : last_errno();
}

/* Renames a file while it is still open, so that no other writer can take it over in between.
 * Windows refuses while the old file is open anywhere, which virus scanners and indexers do for a
 * moment, so this keeps trying for a second. */
static int rename_over(HANDLE file, const wchar_t *path) {
    union {
        FILE_RENAME_INFO info;
        char bytes[sizeof(FILE_RENAME_INFO) + WIDE_SIZE * sizeof(wchar_t)];
    } request = {.bytes = {0}};
    request.info.ReplaceIfExists = TRUE;
    request.info.FileNameLength = (DWORD)(wcslen(path) * sizeof(wchar_t));
    memcpy(request.bytes + offsetof(FILE_RENAME_INFO, FileName), path, request.info.FileNameLength);
    for (int attempt = 0; attempt < RENAME_ATTEMPTS; attempt++) {
        if (SetFileInformationByHandle(file, FileRenameInfo, &request, sizeof request)) {
            FlushFileBuffers(file); /* So that the new name survives a power cut. */
            return 0;
        }
        int error = last_errno();
        if (error != EACCES && error != EBUSY) {
            return error;
        }
        Sleep(RENAME_PAUSE_MS);
    }
    return EBUSY;
}

int rl_file_replace(const char *path, const char *bytes, size_t size) {
    wchar_t target[WIDE_SIZE];
    int error = widen_path(path, target);
    if (error) {
        return error;
    }
    follow_link(target);
    BY_HANDLE_FILE_INFORMATION old = {0};
    error = inspect_path(target, &old);
    if (error ? error != ENOENT : old.dwFileAttributes & FILE_ATTRIBUTE_READONLY) {
        return error ? error : EACCES;
    }
    HANDLE file;
    error = open_temporary(target, &file);
    if (error) {
        return error;
    }
    if (bytes) {
        error = write_all(file, bytes, size);
        error = error ? error : rename_over(file, target);
    }
    if (error || !bytes) {
        FILE_DISPOSITION_INFO discard = {TRUE};
        SetFileInformationByHandle(file, FileDispositionInfo, &discard, sizeof discard);
    }
    CloseHandle(file);
    return error;
}

int rl_file_remove(const char *path) {
    wchar_t wide[WIDE_SIZE];
    int error = widen_path(path, wide);
    return error || DeleteFileW(wide) ? error : last_errno();
}

int rl_folder_make(const char *path) {
    wchar_t wide[WIDE_SIZE];
    int error = widen_path(path, wide);
    if (error || CreateDirectoryW(wide, NULL)) {
        return error;
    }
    error = last_errno();
    return GetFileAttributesW(wide) == INVALID_FILE_ATTRIBUTES ? error : 0;
}

int rl_folder_list(const char *path, bool (*visit)(void *context, const char *name),
                   void *context) {
    wchar_t pattern[WIDE_SIZE];
    int error = widen_path(path, pattern);
    if (error) {
        return error;
    }
    DWORD attributes = GetFileAttributesW(pattern);
    if (attributes == INVALID_FILE_ATTRIBUTES || !(attributes & FILE_ATTRIBUTE_DIRECTORY)) {
        return attributes == INVALID_FILE_ATTRIBUTES ? last_errno() : ENOTDIR;
    }
    size_t length = wcslen(pattern);
    wmemcpy(pattern + length - (pattern[length - 1] == L'\\'), L"\\*", 3);
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileW(pattern, &entry);
    if (search == INVALID_HANDLE_VALUE) {
        /* The root of an empty drive has not even "." in it. */
        return GetLastError() == ERROR_FILE_NOT_FOUND ? 0 : last_errno();
    }
    bool wanted;
    do {
        char name[3 * MAX_PATH] = "";
        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, name, sizeof name, NULL, NULL);
        wanted = visit(context, name);
    } while (wanted && FindNextFileW(search, &entry));
    error = !wanted || GetLastError() == ERROR_NO_MORE_FILES ? 0 : last_errno();
    FindClose(search);
    return error;
}

#endif
