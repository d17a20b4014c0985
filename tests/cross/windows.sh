# 64-bit Windows with MinGW, under Wine.
need gcc-mingw-w64-x86-64-posix wine wine64
mingw=x86_64-w64-mingw32
need_conda "$tools/windows-sqlite" libsqlite --platform win-64 --no-deps
sqlite=$tools/windows-sqlite/Library
cross_build windows x86_64 $mingw-gcc-posix $mingw-ar "$sqlite"
options+=(-Ddefault_library=both -Dsqlite=enabled -Dpkg_config_path="$sqlite/lib/pkgconfig" -Dtests=disabled)
interpreter=relics-lua.exe
launcher=(/usr/lib/wine/wine64)
programs+=(windows-programs)
tests+=(tests/spec/scripts tests/cross/windows/*_windows.lua)

for name in "permissions and the link" "a loop of links" "no room" "its writer is killed" "other tools"; do
  skip tests/spec/saves/files_spec.lua "$name" "it needs a POSIX shell"
done
skip tests/spec/saves/sqlite_spec.lua "" "it needs a POSIX shell"
skip tests/spec/scripts/watch_spec.lua "relics-lua --watch" "it needs a POSIX shell"
skip tests/spec/commit_limit_spec.lua "each new match with a new observer" "Wine's heap takes a minute over it"

export WINDRES=$mingw-windres LC_ALL=C.UTF-8
export WINEPREFIX=$tools/wine WINEDEBUG=-all WINEDLLOVERRIDES='mscoree,mshtml,winemenubuilder.exe='
export WINEPATH="Z:$build;Z:$build/bindings/dependencies;Z:$sqlite/bin" LUA_CPATH="Z:$build/tests/cross/windows/?.dll"
unset DISPLAY
if [[ ! -f $WINEPREFIX/system.reg ]]; then
  say "making a Wine prefix in $WINEPREFIX"
  quietly "${launcher[@]}" wineboot --init
fi
