# Defines GraphLathe::graphlathe, the library, and GraphLathe::program. Each is a component.
set(GraphLathe_graphlathe_FOUND TRUE)
set(GraphLathe_program_FOUND TRUE)
foreach(_graphlathe_component IN LISTS GraphLathe_FIND_COMPONENTS)
  if(GraphLathe_FIND_REQUIRED_${_graphlathe_component}
     AND NOT GraphLathe_${_graphlathe_component}_FOUND)
    set(GraphLathe_FOUND FALSE)
    set(GraphLathe_NOT_FOUND_MESSAGE
      "There is no component '${_graphlathe_component}'; expected 'graphlathe' or 'program'.")
    return()
  endif()
endforeach()

if(TARGET GraphLathe::graphlathe)
  return()
endif()

get_filename_component(_graphlathe_root "${CMAKE_CURRENT_LIST_DIR}/../../.." ABSOLUTE)
# The headers call Abseil, and the library needs a newer libstdc++ than most systems have.
file(GLOB _graphlathe_libraries
  "${_graphlathe_root}/lib/graphlathe/libabsl_*"
  "${_graphlathe_root}/lib/graphlathe/libstdc++.so.*")

add_library(GraphLathe::graphlathe SHARED IMPORTED)
set_target_properties(GraphLathe::graphlathe PROPERTIES
  IMPORTED_LOCATION "${_graphlathe_root}/lib/libgraphlathe.so"
  IMPORTED_SONAME libgraphlathe.so
  INTERFACE_COMPILE_FEATURES cxx_std_20
  INTERFACE_INCLUDE_DIRECTORIES "${_graphlathe_root}/include/graphlathe"
  INTERFACE_LINK_LIBRARIES "${_graphlathe_libraries}")

add_executable(GraphLathe::program IMPORTED)
set_target_properties(GraphLathe::program PROPERTIES
  IMPORTED_LOCATION "${_graphlathe_root}/bin/graphlathe")

unset(_graphlathe_libraries)
unset(_graphlathe_root)
