-- Builds the module for a stock Lua 5.4, from a checkout: luarocks --lua-version 5.4 make
rockspec_format = "3.0"
package = "relics-lua"
version = "dev-1"
source = { url = "git+file://." }
description = {
  summary = "An entity-component system with graph semantics, whose Lua systems run as vector kernels",
  license = "MIT",
}
dependencies = { "lua >= 5.4, < 5.5", "lua-cjson >= 2.1" }
build = {
  type = "command",
  build_command = "meson setup build-rock -Dtests=disabled -Dsdl2=disabled -Deditline=disabled -Dlua_version=5.4"
    .. " && ninja -C build-rock bindings/module/relics.so",
  install = { lib = { relics = "build-rock/bindings/module/relics.so" } },
}
