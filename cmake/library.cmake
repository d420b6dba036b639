# assay_library(NAME EXPORT SOURCE...) compiles the sources once, as NAME_objects. Of those and of
# assay_base it makes libNAME in two forms, which define only what the public headers declare:
# NAME_shared, which users call assay::EXPORT, and NAME_static, or assay::EXPORT_static.

set(system_libraries Threads::Threads m ${CMAKE_DL_LIBS})

# In an archive a hidden name still collides with the program's own. So the objects are first linked
# into one, within which those names can be local.
function(assay_link_into_one output library)
  set(objects $<TARGET_OBJECTS:${library}> $<TARGET_OBJECTS:assay_base>)
  if(APPLE) # whose linker makes them local itself
    list(TRANSFORM CMAKE_OSX_ARCHITECTURES PREPEND "-arch;" OUTPUT_VARIABLE architectures)
    set(commands COMMAND "${CMAKE_C_COMPILER}" ${architectures} -r -nostdlib -o "${output}" "${objects}")
  else()
    set(commands COMMAND "${CMAKE_LINKER}" -r -o "${output}.whole" "${objects}"
      COMMAND "${CMAKE_OBJCOPY}" --localize-hidden "${output}.whole" "${output}")
  endif()
  add_custom_command(OUTPUT "${output}" ${commands} DEPENDS ${library} assay_base ${objects}
    COMMAND_EXPAND_LISTS VERBATIM)
endfunction()

function(assay_library name export)
  add_library(${name}_objects OBJECT ${ARGN})

  add_library(${name}_shared SHARED $<TARGET_OBJECTS:${name}_objects> $<TARGET_OBJECTS:assay_base>)
  add_library(assay::${export} ALIAS ${name}_shared)
  set_target_properties(${name}_shared PROPERTIES EXPORT_NAME ${export})
  if(NOT APPLE AND NOT ASSAY_SANITIZE) # else reaching inside the other library fails only when run
    target_link_options(${name}_shared PRIVATE LINKER:--no-undefined)
  endif()
  if(NOT SKBUILD) # a wheel cannot hold symbolic links
    set_target_properties(${name}_shared PROPERTIES # structs may change with any minor version
      VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  endif()

  set(whole "${PROJECT_BINARY_DIR}/CMakeFiles/${name}$<CONFIG>.o")
  assay_link_into_one("${whole}" ${name}_objects)
  add_library(${name}_static STATIC "${whole}")
  add_library(assay::${export}_static ALIAS ${name}_static)
  set_target_properties(${name}_static PROPERTIES EXPORT_NAME ${export}_static LINKER_LANGUAGE C)

  foreach(target ${name}_shared ${name}_static)
    set_target_properties(${target} PROPERTIES OUTPUT_NAME ${name})
    target_include_directories(${target} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
    target_link_libraries(${target} PRIVATE ${system_libraries})
  endforeach()
endfunction()
