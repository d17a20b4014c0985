/* The Lua module `process`, with which the specs start programs on Windows, where io.popen() would
 * pass their arguments through cmd.exe. Texts are UTF-8, as relics-lua.exe's code page is. */
#define _WIN32_WINNT 0x0A00
#define NTDDI_VERSION 0x0A000006 /* For pseudoconsoles. */

#include <lauxlib.h>
#include <windows.h>

#include <tlhelp32.h>

#define PROCESS "process"

enum { LONGEST = 16384 };

typedef struct process {
    HANDLE handle;
    HANDLE job;              /* Its own children end with it, even if the spec is killed. */
    HPCON console;           /* Its pseudoconsole, if it has one. */
    HANDLE keyboard, screen; /* The pipes to and from that. */
} process;

__declspec(dllexport) int luaopen_process(lua_State *L);

static void require(lua_State *L, BOOL done, const char *what) {
    if (!done) {
        luaL_error(L, "%s failed with error %d", what, (int)GetLastError());
    }
}

/* Converts argument 1. */
static void widen(lua_State *L, wchar_t out[LONGEST]) {
    require(L, MultiByteToWideChar(CP_UTF8, 0, luaL_checkstring(L, 1), -1, out, LONGEST), "UTF-8");
}

static HANDLE open_inherited(lua_State *L, int index) {
    SECURITY_ATTRIBUTES inherited = {sizeof inherited, NULL, TRUE};
    HANDLE file = CreateFileA(luaL_checkstring(L, index), GENERIC_READ | GENERIC_WRITE,
                              FILE_SHARE_READ | FILE_SHARE_WRITE, &inherited, OPEN_ALWAYS, 0, NULL);
    require(L, file != INVALID_HANDLE_VALUE, "CreateFile");
    return file;
}

/* Starts the command line in argument 1, and pushes the process, or nil if it cannot start. */
static int launch(lua_State *L, process made, STARTUPINFOEXW *start) {
    wchar_t command[LONGEST];
    widen(L, command);
    PROCESS_INFORMATION started;
    start->StartupInfo.cb = sizeof *start;
    start->StartupInfo.dwFlags = STARTF_USESTDHANDLES;
    if (!CreateProcessW(NULL, command, NULL, NULL, !made.console, EXTENDED_STARTUPINFO_PRESENT,
                        NULL, NULL, &start->StartupInfo, &started)) {
        lua_pushnil(L);
        return 1;
    }
    CloseHandle(started.hThread);
    made.handle = started.hProcess;
    made.job = CreateJobObjectW(NULL, NULL);
    JOBOBJECT_EXTENDED_LIMIT_INFORMATION limits = {0};
    limits.BasicLimitInformation.LimitFlags = JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE;
    SetInformationJobObject(made.job, JobObjectExtendedLimitInformation, &limits, sizeof limits);
    AssignProcessToJobObject(made.job, made.handle);
    *(process *)lua_newuserdatauv(L, sizeof made, 0) = made;
    luaL_setmetatable(L, PROCESS);
    return 1;
}

/* start(command, inputPath, outputPath, errorsPath) -> process? */
static int process_start(lua_State *L) {
    STARTUPINFOEXW start = {.StartupInfo = {.hStdInput = open_inherited(L, 2),
                                            .hStdOutput = open_inherited(L, 3),
                                            .hStdError = open_inherited(L, 4)}};
    launch(L, (process){0}, &start);
    CloseHandle(start.StartupInfo.hStdInput);
    CloseHandle(start.StartupInfo.hStdOutput);
    CloseHandle(start.StartupInfo.hStdError);
    return 1;
}

/* startOnConsole(command) -> process? */
static int process_start_on_console(lua_State *L) {
    process made = {0};
    HANDLE input, output;
    require(L, CreatePipe(&input, &made.keyboard, NULL, 0), "CreatePipe");
    require(L, CreatePipe(&made.screen, &output, NULL, 1 << 20), "CreatePipe");
    require(L, CreatePseudoConsole((COORD){200, 100}, input, output, 0, &made.console) == S_OK,
            "CreatePseudoConsole");
    CloseHandle(input);
    CloseHandle(output);
    SIZE_T size = 0;
    InitializeProcThreadAttributeList(NULL, 1, 0, &size);
    STARTUPINFOEXW start = {.lpAttributeList = lua_newuserdatauv(L, size, 0)};
    InitializeProcThreadAttributeList(start.lpAttributeList, 1, 0, &size);
    UpdateProcThreadAttribute(start.lpAttributeList, 0, PROC_THREAD_ATTRIBUTE_PSEUDOCONSOLE,
                              made.console, sizeof made.console, NULL, NULL);
    return launch(L, made, &start);
}

static process *check_process(lua_State *L) {
    return luaL_checkudata(L, 1, PROCESS);
}

/* process:wait(seconds) -> its exit status, or nothing if it is still running */
static int process_wait(lua_State *L) {
    HANDLE handle = check_process(L)->handle;
    DWORD code;
    if (WaitForSingleObject(handle, (DWORD)(luaL_checknumber(L, 2) * 1000)) != WAIT_OBJECT_0) {
        return 0;
    }
    require(L, GetExitCodeProcess(handle, &code), "GetExitCodeProcess");
    lua_pushinteger(L, code);
    return 1;
}

/* process:type(keys) */
static int process_type(lua_State *L) {
    size_t size;
    const char *keys = luaL_checklstring(L, 2, &size);
    require(L, WriteFile(check_process(L)->keyboard, keys, (DWORD)size, &(DWORD){0}, NULL), "type");
    return 0;
}

/* process:read() -> what its console has shown since the last call */
static int process_read(lua_State *L) {
    HANDLE screen = check_process(L)->screen;
    DWORD size = 0;
    PeekNamedPipe(screen, NULL, 0, NULL, &size, NULL);
    char *text = lua_newuserdatauv(L, size, 0);
    require(L, !size || ReadFile(screen, text, size, &size, NULL), "ReadFile");
    lua_pushlstring(L, text, size);
    return 1;
}

/* Closing a process kills it. */
static int process_close(lua_State *L) {
    process *child = check_process(L);
    if (child->handle) {
        TerminateProcess(child->handle, 1);
        WaitForSingleObject(child->handle, INFINITE);
        CloseHandle(child->handle);
        CloseHandle(child->job);
    }
    if (child->console) {
        CloseHandle(child->keyboard);
        CloseHandle(child->screen);
        ClosePseudoConsole(child->console);
    }
    *child = (process){0};
    return 0;
}

static BOOL WINAPI swallow(DWORD event) {
    return event == CTRL_C_EVENT;
}

/* sendCtrlC() sends it to the other processes on this one's console. */
static int process_send_ctrl_c(lua_State *L) {
    require(L, SetConsoleCtrlHandler(swallow, TRUE) && GenerateConsoleCtrlEvent(CTRL_C_EVENT, 0),
            "Ctrl-C");
    return 0;
}

/* setenv(name, [value]) */
static int process_setenv(lua_State *L) {
    SetEnvironmentVariableA(luaL_checkstring(L, 1), lua_tostring(L, 2));
    return 0;
}

/* setReadOnly(path, readOnly) */
static int process_set_read_only(lua_State *L) {
    DWORD attributes = lua_toboolean(L, 2) ? FILE_ATTRIBUTE_READONLY : FILE_ATTRIBUTE_NORMAL;
    require(L, SetFileAttributesA(luaL_checkstring(L, 1), attributes), "SetFileAttributes");
    return 0;
}

/* removeFolder(path), which must be empty */
static int process_remove_folder(lua_State *L) {
    wchar_t path[LONGEST];
    widen(L, path);
    require(L, RemoveDirectoryW(path), "RemoveDirectory");
    return 0;
}

/* countThreads() -> how many threads this process has */
static int process_count_threads(lua_State *L) {
    HANDLE snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPTHREAD, 0);
    THREADENTRY32 thread = {.dwSize = sizeof thread};
    lua_Integer count = 0;
    for (BOOL more = Thread32First(snapshot, &thread); more;
         more = Thread32Next(snapshot, &thread)) {
        count += thread.th32OwnerProcessID == GetCurrentProcessId();
    }
    CloseHandle(snapshot);
    lua_pushinteger(L, count);
    return 1;
}

int luaopen_process(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"wait", process_wait}, {"type", process_type}, {"read", process_read}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"start", process_start},
                                         {"startOnConsole", process_start_on_console},
                                         {"setenv", process_setenv},
                                         {"sendCtrlC", process_send_ctrl_c},
                                         {"countThreads", process_count_threads},
                                         {"setReadOnly", process_set_read_only},
                                         {"removeFolder", process_remove_folder},
                                         {NULL, NULL}};
    luaL_newmetatable(L, PROCESS);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_pushcfunction(L, process_close);
    lua_setfield(L, -2, "__close");
    luaL_newlib(L, functions);
    return 1;
}
