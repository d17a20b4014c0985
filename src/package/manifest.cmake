# Reads sources.txt. For each part, it sets:
#   relics_PART_sources    its C files
#   relics_PART_modules    the lines of its modules
#   relics_PART_embedded   the files of those modules
macro(relics_read_manifest root)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${root}/sources.txt")
  file(STRINGS "${root}/sources.txt" lines REGEX "^[^#]")
  foreach(line IN LISTS lines)
    if(line MATCHES "^.([a-z]+)]$")
      set(part ${CMAKE_MATCH_1})
    elseif(line MATCHES "^([a-z]+) [^ ]+ ([^ ]+)$")
      list(APPEND relics_${part}_modules "${line}")
      if(NOT CMAKE_MATCH_1 STREQUAL "c")
        list(APPEND relics_${part}_embedded "${CMAKE_MATCH_2}")
      endif()
    else()
      list(APPEND relics_${part}_sources "${line}")
    endif()
  endforeach()
endmacro()
