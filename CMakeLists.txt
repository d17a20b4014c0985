# Builds the two libraries for a host that uses CMake; see docs/installing.md. Meson builds all the rest.
cmake_minimum_required(VERSION 3.18...3.25)
file(STRINGS src/include/relics/base.h version REGEX "define RELICS_VERSION ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(relics VERSION ${version} LANGUAGES C)

string(COMPARE EQUAL "${CMAKE_SOURCE_DIR}" "${PROJECT_SOURCE_DIR}" is_top_level)
option(RELICS_LUA "Build relics::relics-lua, and not only the core" ON)
set(RELICS_LUA_TARGET "${RELICS_LUA_TARGET}" CACHE STRING "The target of the host's own Lua. Default: find Lua 5.4 or 5.5")
set(RELICS_CJSON_SOURCE "${RELICS_CJSON_SOURCE}" CACHE STRING "A folder of lua-cjson's sources, to link in")
set(RELICS_CJSON_LIBRARY "${RELICS_CJSON_LIBRARY}" CACHE STRING "A target or library of lua-cjson, to link in")
option(RELICS_SQLITE "Saves in SQLite databases" OFF)
option(RELICS_WEBSOCKETS "Sockets for the network addons, through libwebsockets" OFF)
option(RELICS_INSTALL "Install the libraries and headers" ${is_top_level})

if(is_top_level AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release)
endif()

include(src/package/manifest.cmake)
include(src/package/flags.cmake)
relics_read_manifest("${PROJECT_SOURCE_DIR}")

set(is_shared ${BUILD_SHARED_LIBS})
if(RELICS_LUA)
  include(bindings/dependencies/lua.cmake)
  relics_find_lua("5.4;5.5")
  if(relics_lua_problem)
    message(FATAL_ERROR "${relics_lua_problem}")
  elseif(is_shared AND relics_lua_is_static)
    # A shared library would hold a second Lua, and two copies cannot work on one state.
    message(STATUS "Relics: building static libraries, because Lua is static")
    set(is_shared OFF)
  endif()
endif()

# Sets up a target that compiles our sources.
function(relics_compile target)
  set_target_properties(${target} PROPERTIES C_STANDARD 11 C_EXTENSIONS OFF C_VISIBILITY_PRESET hidden
                                             POSITION_INDEPENDENT_CODE ON UNITY_BUILD OFF)
  target_include_directories(${target} PRIVATE . src/include)
  target_compile_options(${target} PRIVATE "$<$<COMPILE_LANGUAGE:C>:${relics_flags}>")
  if(is_shared)
    target_compile_definitions(${target} PRIVATE RELICS_EXPORT)
  endif()
endfunction()

# Each library holds a whole core, because the bindings call functions that the core does not export.
function(relics_add_library target)
  if(is_shared)
    add_library(${target} SHARED)
    set_target_properties(${target} PROPERTIES VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})
    if(MINGW) # So that a game need ship no DLL of the compiler's.
      target_link_options(${target} PRIVATE -static-libgcc)
    endif()
  else()
    add_library(${target} STATIC)
  endif()
  add_library(relics::${target} ALIAS ${target})
  relics_compile(${target})
  target_sources(${target} PRIVATE $<TARGET_OBJECTS:relics-objects> ${ARGN})
  target_include_directories(${target} INTERFACE "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/src/include>")
  target_link_libraries(${target} PRIVATE ${relics_system_libraries})
  target_link_options(${target} INTERFACE ${relics_link_flags})
endfunction()

add_library(relics-objects OBJECT ${relics_core_sources})
relics_compile(relics-objects)
relics_add_library(relics)

if(RELICS_LUA)
  relics_add_library(relics-lua)
  target_include_directories(relics-lua PUBLIC "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/bindings/include>")
  # The installed package finds its Lua again, so that it can take a target of the host's.
  target_link_libraries(relics-lua PUBLIC "$<BUILD_INTERFACE:${relics_lua}>")
  set(parts bindings addons)
  include(bindings/dependencies/optional.cmake)

  set(table "${PROJECT_BINARY_DIR}/builtin_table.c")
  set(table_inputs sources.txt bindings/builtin/generate.cmake)
  foreach(part IN LISTS parts)
    target_sources(relics-lua PRIVATE ${relics_${part}_sources})
    list(APPEND table_inputs ${relics_${part}_embedded})
  endforeach()
  add_custom_command(
    OUTPUT "${table}"
    COMMAND "${CMAKE_COMMAND}" "-DPARTS=${parts}" "-DOUTPUT=${table}"
            -P "${PROJECT_SOURCE_DIR}/bindings/builtin/generate.cmake"
    DEPENDS ${table_inputs}
    VERBATIM)
  target_sources(relics-lua PRIVATE "${table}")
endif()

if(RELICS_INSTALL)
  include(src/package/install.cmake)
endif()
