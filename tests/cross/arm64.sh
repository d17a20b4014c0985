# ARM64 with NEON, under qemu.
need qemu-user
linux_build arm64 aarch64-linux-gnu aarch64
launcher=(qemu-aarch64 -cpu cortex-a72 /usr/aarch64-linux-gnu/lib/ld-linux-aarch64.so.1 --library-path "$libraries")
shorten 80
tests+=(tests/cross/simd)
unit_tests=(entities graph queries schedule snapshot types threads)
