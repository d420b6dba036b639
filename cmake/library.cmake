# assay_library(NAME EXPORT SOURCE...) compiles the sources once, as NAME_objects. Of those and of
# assay_base it makes libNAME in two forms, which define only what the public headers declare:
# NAME_shared, which users call assay::EXPORT, and NAME_static, or assay::EXPORT_static.
#
# After the sources, INSIDE OBJECTS... gives it a private copy of other libraries whose hidden names
# it needs. Its own public names must then begin with NAME_.

set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

# In an archive a hidden name still collides with the program's own. So the objects are first linked
# into one, within which those names can be local.
# With a pattern for the names that stay, even the others that are public become local.
function(assay_link_into_one output)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" KEEP OBJECTS)
  set(objects $<TARGET_OBJECTS:assay_base>)
  foreach(library IN LISTS arg_OBJECTS)
    list(APPEND objects $<TARGET_OBJECTS:${library}>)
  endforeach()
  if(arg_KEEP AND APPLE)
    list(GET arg_OBJECTS 0 own)
    set(kept_names "${PROJECT_BINARY_DIR}/CMakeFiles/${own}.names")
    file(CONFIGURE OUTPUT "${kept_names}" CONTENT "_${arg_KEEP}\n")
    set(keep "-Wl,-exported_symbols_list,${kept_names}")
  elseif(arg_KEEP)
    set(keep --wildcard "--keep-global-symbol=${arg_KEEP}")
  endif()
  if(APPLE) # whose linker makes them local itself
    list(TRANSFORM CMAKE_OSX_ARCHITECTURES PREPEND "-arch;" OUTPUT_VARIABLE architectures)
    set(commands COMMAND "${CMAKE_C_COMPILER}" ${architectures} -r -nostdlib ${keep} -o "${output}" "${objects}")
  else()
    set(commands COMMAND "${CMAKE_LINKER}" -r -o "${output}.whole" "${objects}"
      COMMAND "${CMAKE_OBJCOPY}" --localize-hidden ${keep} "${output}.whole" "${output}")
  endif()
  add_custom_command(OUTPUT "${output}" ${commands} DEPENDS ${arg_OBJECTS} assay_base ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

function(assay_library name export)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" INSIDE)
  add_library(${name}_objects OBJECT ${arg_UNPARSED_ARGUMENTS})

  set(whole "${PROJECT_BINARY_DIR}/CMakeFiles/${name}$<CONFIG>.o")
  if(arg_INSIDE)
    assay_link_into_one("${whole}" OBJECTS ${name}_objects ${arg_INSIDE} KEEP "${name}_*")
    add_library(${name}_shared SHARED "${whole}")
  else()
    assay_link_into_one("${whole}" OBJECTS ${name}_objects)
    add_library(${name}_shared SHARED $<TARGET_OBJECTS:${name}_objects> $<TARGET_OBJECTS:assay_base>)
  endif()
  add_library(assay::${export} ALIAS ${name}_shared)
  set_target_properties(${name}_shared PROPERTIES EXPORT_NAME ${export} LINKER_LANGUAGE C)
  if(NOT APPLE AND NOT ASSAY_SANITIZE) # else reaching inside the other library fails only when run
    target_link_options(${name}_shared PRIVATE LINKER:--no-undefined)
  endif()
  if(NOT SKBUILD) # a wheel cannot hold symbolic links
    set_target_properties(${name}_shared PROPERTIES # structs may change with any minor version
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()

  add_library(${name}_static STATIC "${whole}")
  if(arg_INSIDE) # or both would make that object, at the same time
    add_dependencies(${name}_shared ${name}_static)
  endif()
  add_library(assay::${export}_static ALIAS ${name}_static)
  set_target_properties(${name}_static PROPERTIES EXPORT_NAME ${export}_static LINKER_LANGUAGE C)

  foreach(target ${name}_shared ${name}_static)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${target} PRIVATE ${system_libraries})
  endforeach()
endfunction()
