# 32-bit x86 with SSE2. An x86-64 kernel runs its programs itself.
linux_build i386 i686-linux-gnu x86
options+=(-Dc_args='-msse2 -mfpmath=sse')
launcher=(/usr/i686-linux-gnu/lib/ld-linux.so.2 --library-path "$libraries")
tests+=(tests/cross/simd)
unit_tests=(entities graph journal paths queries schedule slots snapshot types embedding functions mods snapshot_lua threads)
tests+=(tests/spec/{addons,misuse,scripts})
