# Kernel sources travel inside the library as text, and are compiled on the user's machine.
#
# assay_embed(LIST NAME FOLDER PATTERN...) appends to LIST a generated C file that defines
# `const embedded_file NAME[]`: every matching file below FOLDER, then an entry of NULLs.

if(CMAKE_SCRIPT_MODE_FILE)
  set(arrays "")
  set(entries "")
  foreach(path IN LISTS FILES)
    file(READ "${FOLDER}/${path}" hex HEX)
    string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
    string(MAKE_C_IDENTIFIER "file_${path}" array)
    string(APPEND arrays "static const unsigned char ${array}[] = {${bytes}0};\n")
    string(APPEND entries "    {\"${path}\", (const char *)${array}},\n")
  endforeach()
  file(WRITE "${OUTPUT}" "#include \"base/embedded.h\"\n${arrays}"
    "const embedded_file ${NAME}[] = {\n${entries}    {0},\n};\n")
  return()
endif()

function(assay_embed list name folder)
  set(folder "${PROJECT_SOURCE_DIR}/${folder}")
  list(TRANSFORM ARGN PREPEND "${folder}/" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE "${folder}" ${patterns})
  list(TRANSFORM files PREPEND "${folder}/" OUTPUT_VARIABLE paths)
  set(output "${PROJECT_BINARY_DIR}/embedded/${name}.c")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${CMAKE_COMMAND}" "-DNAME=${name}" "-DFOLDER=${folder}" "-DFILES=${files}"
      "-DOUTPUT=${output}" -P "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    DEPENDS ${paths} "${CMAKE_CURRENT_FUNCTION_LIST_FILE}"
    VERBATIM)
  set(${list} ${${list}} "${output}" PARENT_SCOPE)
endfunction()
