# The public enums are the only lists of ops and of storage types.
#
# assay_table(LIST HEADER ENUM PREFIX STRUCT INCLUDE END) appends to LIST a generated C file that
# defines `const STRUCT *const STRUCT_table[]`. For each `PREFIX_NAME = number` in ENUM, that entry
# is the address of STRUCT_name, which some source file must define: &op_add for ASSAY_OP_ADD.
#
# STRUCT_table.h defines END as one more than the last number. In ENUM itself, that would be a case
# that users' switches must handle.
include_directories("${PROJECT_BINARY_DIR}/tables")

function(assay_table list header enum prefix struct include end)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS "${header}")
  file(READ "${header}" text)
  string(REGEX MATCH "typedef enum ${enum} {[^}]*" body "${text}")
  string(REGEX MATCHALL "\n +${prefix}_[A-Z0-9_]+ =" members "${body}")
  string(REGEX REPLACE "^include/" "" public_header "${header}")
  set(declarations "")
  set(entries "")
  foreach(member IN LISTS members)
    string(REGEX REPLACE "\n +${prefix}_(.*) =" "\\1" name "${member}")
    set(last "${prefix}_${name}")
    string(TOLOWER "${struct}_${name}" variable)
    string(APPEND declarations "extern const ${struct} ${variable};\n")
    string(APPEND entries "    [${prefix}_${name}] = &${variable},\n")
  endforeach()
  file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/tables/${struct}_table.h" CONTENT
    "#pragma once\n#include <${public_header}>\n#define ${end} (${last} + 1)\n")
  set(output "${PROJECT_BINARY_DIR}/tables/${struct}_table.c")
  file(CONFIGURE OUTPUT "${output}" CONTENT
    "#include \"${include}\"\n${declarations}const ${struct} *const ${struct}_table[] = {\n${entries}};\n")
  set(${list} ${${list}} "${output}" PARENT_SCOPE)
endfunction()
