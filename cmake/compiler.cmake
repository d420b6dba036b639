# How every file is compiled. All of it is scoped to this folder, so a parent project sees none.

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release)
  endif()
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
else() # the build type is the parent's to choose, but one that chose none wants no slow kernels
  add_compile_options($<$<CONFIG:>:-O3>)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
include_directories(BEFORE include src)
add_compile_definitions(_GNU_SOURCE)

# These undo a packager's or a parent's flags. Without fast math and contraction a kernel's bits
# follow from its source, and quantizers match other tools'. Names cannot be made local in objects
# that are left for the linker to compile.
add_compile_options(-fno-fast-math -ffp-contract=off -fno-math-errno -fno-lto)

add_compile_options(-Wall -Wextra -Wpedantic $<IF:$<C_COMPILER_ID:GNU>,-Wshadow=local,-Wshadow>
  -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
if(CMAKE_C_COMPILER_ID MATCHES Clang) # enums without names are our integer constants
  add_compile_options(-Wno-enum-float-conversion)
endif()
if(ASSAY_WERROR)
  add_compile_options(-Werror)
endif()
if(ASSAY_SANITIZE) # their checks keep loops from being vectorized, so -O3 only slows the build
  add_compile_options(-fsanitize=${ASSAY_SANITIZE} -fno-sanitize-recover=all -g1 -O1)
  add_link_options(-fsanitize=${ASSAY_SANITIZE})
endif()
if(ASSAY_FUZZ)
  add_compile_options(-fsanitize=fuzzer-no-link)
endif()
