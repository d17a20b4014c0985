/* The Windows console, which unlike a terminal must be told to take UTF-8 and escape sequences, and
 * which gives its lines as UTF-16. */
#include "bindings/standalone/standalone.h"

#ifdef _WIN32
#include "src/platform/win32.h"

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>

/* The console outlives the process, so its settings are put back. */
static UINT old_code_page;
static DWORD old_mode;

static HANDLE handle_of(int stream) {
    return GetStdHandle(stream == 0   ? STD_INPUT_HANDLE
                        : stream == 1 ? STD_OUTPUT_HANDLE
                                      : STD_ERROR_HANDLE);
}

static void restore_console(void) {
    fflush(NULL);
    SetConsoleOutputCP(old_code_page);
    SetConsoleMode(handle_of(2), old_mode);
}

/* Keeps the C runtime from converting UTF-8 by its locale, and from splitting its sequences. */
static void pass_bytes_through(FILE *file) {
    if (rlua_is_console(_fileno(file))) {
        _setmode(_fileno(file), _O_BINARY);
        setvbuf(file, NULL, _IONBF, 0);
    }
}

void rlua_console_prepare(void) {
    pass_bytes_through(stdout);
    pass_bytes_through(stderr);
    old_code_page = GetConsoleOutputCP();
    SetConsoleOutputCP(CP_UTF8);
    if (GetConsoleMode(handle_of(2), &old_mode)) {
        SetConsoleMode(handle_of(2), old_mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
    }
    atexit(restore_console);
}

/* _isatty() would take any device for a console, even NUL. */
bool rlua_is_console(int stream) {
    return GetConsoleMode(handle_of(stream), &(DWORD){0});
}

int rlua_console_read_line(lua_State *L) {
    enum { LONGEST = 4096, CONTROL_Z = 26 };
    wchar_t line[LONGEST];
    DWORD count = 0;
    if (!ReadConsoleW(handle_of(0), line, LONGEST, &count, NULL) || !count ||
        line[0] == CONTROL_Z) {
        return 0;
    }
    while (count && (line[count - 1] == L'\n' || line[count - 1] == L'\r')) {
        count--;
    }
    char text[3 * LONGEST];
    int size = WideCharToMultiByte(CP_UTF8, 0, line, (int)count, text, sizeof text, NULL, NULL);
    lua_pushlstring(L, text, (size_t)size);
    return 1;
}

#endif
