# assay_list_architectures(LIST) appends to LIST a generated C file that defines `architectures[]`.
# Each src/model/architectures/NAME.c defines `architecture_NAME`, so adding one edits no list.
function(assay_list_architectures list)
  set(folder "${PROJECT_SOURCE_DIR}/src/model/architectures")
  file(GLOB names CONFIGURE_DEPENDS RELATIVE "${folder}" "${folder}/*.c")
  list(TRANSFORM names REPLACE "(.*)\\.c$" "architecture_\\1")
  list(JOIN names ", " declared)
  list(JOIN names ", &" listed)
  set(output "${PROJECT_BINARY_DIR}/embedded/architectures.c")
  file(CONFIGURE OUTPUT "${output}" CONTENT [[
#include "model/config.h"
extern const architecture ${declared};
const architecture *const architectures[] = {&${listed}, NULL};
]])
  set(${list} ${${list}} "${output}" PARENT_SCOPE)
endfunction()
