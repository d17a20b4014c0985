# What the compiler and the system need, as meson.build has it. It sets:
#   relics_flags              for compiling our sources
#   relics_link_flags         for linking a host
#   relics_system_libraries
include(CheckCCompilerFlag)
include(CheckCSourceCompiles)

set(relics_link_flags "")
set(relics_system_libraries "")

# Kernels must round exactly as Lua does, so nothing may be fused. These flags follow the host's own, and so undo its
# -ffast-math or /fp:fast.
if(MSVC)
  set(relics_flags /fp:precise /utf-8 -D_CRT_SECURE_NO_WARNINGS)
  if(CMAKE_C_COMPILER_ID STREQUAL "Clang")
    list(APPEND relics_flags /clang:-ffp-contract=off)
  elseif(MSVC_VERSION LESS 1930)
    # Before then, /fp:precise allowed fusing.
    set(relics_flags /fp:strict /utf-8 -D_CRT_SECURE_NO_WARNINGS)
  endif()
else()
  set(relics_flags -fno-fast-math -ffp-contract=off -fno-math-errno -fno-trapping-math)
  if(EMSCRIPTEN)
    # The stack has no guard, and must hold Lua's deepest calls.
    set(relics_link_flags -sTOTAL_STACK=5MB -sALLOW_MEMORY_GROWTH)
  else()
    list(APPEND relics_flags -fexceptions)
  endif()
  if(CMAKE_EXECUTABLE_FORMAT STREQUAL "ELF")
    list(APPEND relics_flags -fno-semantic-interposition -fno-plt)
  endif()
endif()

# Lua's deepest calls overflow the 1 MB stack that MSVC gives a program.
if(MINGW)
  set(relics_link_flags LINKER:--stack,8388608)
elseif(WIN32)
  set(relics_link_flags LINKER:/STACK:8388608)
endif()

# GCC for Windows misaligns wide vectors on the stack, so its kernels use AVX only if the assembler can allow for that.
if(MINGW AND CMAKE_C_COMPILER_ID STREQUAL "GNU")
  check_c_compiler_flag(-Wa,-muse-unaligned-vector-move RELICS_HAS_UNALIGNED_MOVES)
  if(RELICS_HAS_UNALIGNED_MOVES)
    list(APPEND relics_flags -Wa,-muse-unaligned-vector-move -DRELICS_UNALIGNED_VECTOR_MOVES)
  endif()
endif()

if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  check_c_source_compiles(
    "#if defined(__i386__) && !defined(__SSE2_MATH__) || defined(_M_IX86_FP) && _M_IX86_FP < 2
     #error x87
     #endif
     int main(void) { return 0; }"
    RELICS_ROUNDS_EXACTLY)
  if(NOT RELICS_ROUNDS_EXACTLY)
    unset(RELICS_ROUNDS_EXACTLY CACHE)
    message(FATAL_ERROR "x87 arithmetic is not supported: it keeps extra precision, so results would differ from "
                        "Lua's. Add -msse2 -mfpmath=sse to CMAKE_C_FLAGS.")
  endif()
endif()

if(UNIX AND NOT EMSCRIPTEN)
  find_package(Threads REQUIRED)
  set(relics_system_libraries m ${CMAKE_THREAD_LIBS_INIT})
endif()
