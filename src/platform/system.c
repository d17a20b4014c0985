/* The services of system.h, for Windows and for POSIX. */
#include "src/platform/features.h"

#include "src/platform/system.h"

#include <stdio.h>
#include <stdlib.h>
#if defined(__GLIBC__) || defined(_WIN32)
#include <malloc.h>
#endif

bool rl_system_random(unsigned char *bytes, size_t size) {
#ifdef _WIN32
    /* Unlike rand(), rand_s() draws from the system's cryptographic generator. */
    for (size_t i = 0; i < size; i++) {
        unsigned value;
        if (rand_s(&value) != 0) {
            return false;
        }
        bytes[i] = (unsigned char)value;
    }
    return true;
#else
    FILE *source = fopen("/dev/urandom", "rb");
    bool filled = source && fread(bytes, 1, size, source) == size;
    if (source) {
        fclose(source);
    }
    return filled;
#endif
}

void rl_return_free_pages(void) {
#if defined(__GLIBC__)
    malloc_trim(0);
#elif defined(_WIN32)
    _heapmin();
#endif
}
