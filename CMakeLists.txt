cmake_minimum_required(VERSION 3.18)
project(assay VERSION 0.1.0 LANGUAGES C)

option(ASSAY_TESTS "Build the tests" OFF)
option(ASSAY_FUZZ "Build the tests' fuzzer, which needs Clang" OFF)
option(ASSAY_WERROR "Treat warnings as errors" OFF)
set(ASSAY_SANITIZE "" CACHE STRING "Sanitizers to build with, such as address,undefined")

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_C_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Without contraction a kernel's bits follow from its source, and quantizers match other tools'.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra -Wpedantic
  $<IF:$<C_COMPILER_ID:GNU>,-Wshadow=local,-Wshadow>
  -Wconversion -Wstrict-prototypes -Wmissing-prototypes -Wvla -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE)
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

find_package(Threads REQUIRED)
include(cmake/embed.cmake)

# The kernel library. It links only the C library; drivers are loaded at run time.
file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS
  src/base/*.c src/formats/*.c src/ops/*.c src/runtime/*.c src/backends/*.c)
assay_embed(library_sources cuda_sources src/backends/cuda *.cu *.cuh)
assay_embed(library_sources webgpu_sources src/backends/webgpu *.wgsl)

# wgpu-native is loaded at run time too, but its headers are needed now. scripts/setup.sh installs them.
find_path(ASSAY_WEBGPU_HEADERS wgpu.h PATH_SUFFIXES webgpu DOC "The folder of wgpu-native's headers"
  HINTS "$ENV{XDG_DATA_HOME}/assay/webgpu/include" "$ENV{HOME}/.local/share/assay/webgpu/include"
    "$ENV{CONDA_PREFIX}/include")
if(EXISTS "${ASSAY_WEBGPU_HEADERS}/webgpu.h")
  file(STRINGS "${ASSAY_WEBGPU_HEADERS}/wgpu.h" has_webgpu REGEX wgpuQueueGetTimestampPeriod) # 27 on
endif()
if(has_webgpu)
  string(REGEX REPLACE "/include(/webgpu)?/?$" "" prefix "${ASSAY_WEBGPU_HEADERS}")
  include_directories(SYSTEM "${ASSAY_WEBGPU_HEADERS}")
  add_compile_definitions(ASSAY_HAS_WEBGPU "ASSAY_WEBGPU_PREFIX=\"${prefix}\"")
else()
  list(FILTER library_sources EXCLUDE REGEX /webgpu/native/)
endif()

include(cmake/levels.cmake)

add_library(assay STATIC ${library_sources})
target_include_directories(assay PUBLIC include PRIVATE src)
target_link_libraries(assay PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})

# The same objects as libassay.so, which exports only what the public headers declare.
add_library(assay_shared SHARED $<TARGET_OBJECTS:assay>)
set_target_properties(assay_shared PROPERTIES OUTPUT_NAME assay)
target_include_directories(assay_shared INTERFACE include)
target_link_libraries(assay_shared PRIVATE Threads::Threads m ${CMAKE_DL_LIBS})
if(SKBUILD) # `pip install .` needs nothing more, and a wheel cannot hold symbolic links
  install(TARGETS assay_shared LIBRARY DESTINATION assay)
  return()
endif()
set_target_properties(assay_shared PROPERTIES
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR})

find_package(PkgConfig REQUIRED)
pkg_check_modules(jansson REQUIRED IMPORTED_TARGET jansson)
pkg_check_modules(unicode REQUIRED IMPORTED_TARGET libpcre2-8 libutf8proc)

# Whole models on top of it: their files, tokenizers and generation.
file(GLOB_RECURSE model_sources CONFIGURE_DEPENDS src/files/*.c src/model/*.c)
add_library(assay_model STATIC ${model_sources})
target_include_directories(assay_model PRIVATE src)
target_link_libraries(assay_model PUBLIC assay
  PRIVATE PkgConfig::jansson PkgConfig::unicode Threads::Threads m)

# What the command is made of: the checker, the benchmark and the report.
file(GLOB_RECURSE tool_sources CONFIGURE_DEPENDS src/check/*.c
  src/bench/*.c src/results/*.c src/report/*.c)
assay_embed(tool_sources report_assets src/report *.css *.js)
assay_embed(tool_sources kernel_file_sources src/check/kernel_file *.py *.starter)
add_library(assay_tools STATIC ${tool_sources})
target_include_directories(assay_tools PUBLIC src)
target_link_libraries(assay_tools PUBLIC assay_model PkgConfig::jansson Threads::Threads m)

file(GLOB command_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(assay_command ${command_sources})
set_target_properties(assay_command PROPERTIES OUTPUT_NAME assay)
target_link_libraries(assay_command PRIVATE assay_tools)

# Writes the op reference and the Python package's ops, for `make generate`.
file(GLOB generator_sources CONFIGURE_DEPENDS scripts/generate/*.c)
add_executable(generator ${generator_sources})
target_link_libraries(generator PRIVATE assay_tools)

# The example sees only the public headers.
add_executable(decoder_layer examples/decoder_layer.c)
target_link_libraries(decoder_layer PRIVATE assay m)

if(ASSAY_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
