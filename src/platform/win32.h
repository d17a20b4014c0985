/* The Windows API, without the parts and the macros that the library has no use for. */
#ifndef RL_PLATFORM_WIN32_H
#define RL_PLATFORM_WIN32_H

#ifdef _WIN32
#ifndef WIN32_LEAN_AND_MEAN
#define WIN32_LEAN_AND_MEAN
#endif
#ifndef NOMINMAX
#define NOMINMAX
#endif
#include <windows.h>
#endif

#endif
