# Each test_*.c is a cmocka program, in the folder that mirrors what it tests. The files in support/
# are shared by all of them.
pkg_check_modules(cmocka REQUIRED IMPORTED_TARGET cmocka)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.c)
file(GLOB_RECURSE test_sources CONFIGURE_DEPENDS test_*.c)
if(APPLE) # whose linker has no --wrap
  list(FILTER test_sources EXCLUDE REGEX faults_memory)
endif()
if(NOT TARGET assay_metal_simulator)
  list(FILTER test_sources EXCLUDE REGEX "/tests/simulator/|_simulated\\.c$")
endif()
add_library(test_support OBJECT ${support_sources})
target_include_directories(test_support PUBLIC .)
target_link_libraries(test_support PUBLIC assay_tools PkgConfig::cmocka)

# No test sees the user's compiled kernels or tuning records.
set(own_folders "ASSAY_CACHE=${PROJECT_BINARY_DIR}/cache;ASSAY_TUNING=")
if(TARGET assay_metal_simulator)
  add_dependencies(test_support assay_metal_simulator)
  list(APPEND own_folders "ASSAY_METAL_SIMULATOR=${PROJECT_BINARY_DIR}/libassay_metal_simulator.so")
endif()

foreach(source IN LISTS test_sources)
  get_filename_component(name "${source}" NAME_WE)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE test_support)
  add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "ASSAY_COMMAND=${PROJECT_BINARY_DIR}/assay;${own_folders};NODEVICE_SELECT=1")
endforeach()

if(TARGET assay_simulator_core)
  target_link_libraries(test_msl_kernels PRIVATE assay_simulator_core)
  target_link_libraries(test_msl_refusals PRIVATE assay_simulator_core)
endif()

add_test(NAME generated_files_are_current COMMAND generator --check
  WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}")

if(ASSAY_SANITIZE)
  set(sanitize_flag -fsanitize=${ASSAY_SANITIZE})
endif()
add_test(NAME manual_holds WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}"
  COMMAND "${PROJECT_SOURCE_DIR}/scripts/check_manual.py" "${PROJECT_BINARY_DIR}"
    "${CMAKE_C_COMPILER}" ${sanitize_flag})
set_tests_properties(manual_holds PROPERTIES ENVIRONMENT "${own_folders}")

# Set-up installs NumPy for the system's Python, which need not be the first on the path.
find_program(ASSAY_TEST_PYTHON python3 HINTS /usr/bin)
foreach(name IN ITEMS right_kernels_pass wrong_kernels_fail)
  add_test(NAME ${name} COMMAND "${ASSAY_TEST_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/harness/verdicts/${name}.py")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "ASSAY_COMMAND=${PROJECT_BINARY_DIR}/assay;${own_folders};NODEVICE_SELECT=1")
endforeach()

foreach(script IN ITEMS cli/chat_from_pipes cli/chat_in_terminal cli/model_downloads
    serve/serve_answers serve/serve_guards)
  get_filename_component(name ${script} NAME)
  add_test(NAME ${name} COMMAND "${ASSAY_TEST_PYTHON}" -B "${CMAKE_CURRENT_SOURCE_DIR}/${script}.py")
  set_tests_properties(${name} PROPERTIES SKIP_RETURN_CODE 77 ENVIRONMENT
    "ASSAY_COMMAND=${PROJECT_BINARY_DIR}/assay;${own_folders}")
endforeach()

add_test(NAME example_decoder_layer COMMAND decoder_layer)
set_tests_properties(example_decoder_layer PROPERTIES
  ENVIRONMENT "${own_folders}" FAIL_REGULAR_EXPRESSION "x = .*(nan|inf)")

# What was written for each release, on the public headers and the shared libraries alone.
foreach(version IN ITEMS 0.1 0.2)
  add_executable(kept_program_${version} compatibility/${version}/program.c)
  target_link_libraries(kept_program_${version} PRIVATE assay::model assay::assay m)
  add_dependencies(test_compatibility kept_program_${version})
endforeach()

# For the comparisons with other libraries in conformance/, which scripts/test_conformance.sh runs.
foreach(name IN ITEMS tokenize read_configs)
  add_executable(${name} conformance/${name}.c)
  target_link_libraries(${name} PRIVATE assay_tools)
endforeach()

# What an installation holds. scripts/test_install.sh tries the packages themselves.
if(NOT ASSAY_SANITIZE) # which add names of their own
  add_test(NAME libraries_define_only_public_names COMMAND
    "${CMAKE_CURRENT_SOURCE_DIR}/install/check_names.sh" "${PROJECT_BINARY_DIR}" "${PROJECT_SOURCE_DIR}/include")
endif()
add_executable(tiny_model install/tiny_model.c)
target_link_libraries(tiny_model PRIVATE test_support)

# The fuzz targets, for a seeded round among the tests and for libFuzzer.
file(GLOB fuzz_sources CONFIGURE_DEPENDS fuzz/*.c)
if(APPLE)
  list(FILTER fuzz_sources EXCLUDE REGEX heap_files)
endif()
add_library(fuzz_targets OBJECT ${fuzz_sources})
target_link_libraries(fuzz_targets PUBLIC test_support)
if(NOT APPLE)
  target_link_options(fuzz_targets INTERFACE
    LINKER:--wrap=file_map,--wrap=file_unmap,--wrap=tensor_file_evict)
  target_link_options(test_faults_memory PRIVATE
    LINKER:--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=free
    LINKER:--wrap=aligned_alloc,--wrap=posix_memalign,--wrap=pthread_create)
endif()
target_link_libraries(test_mutations PRIVATE fuzz_targets)
target_link_libraries(test_scaling PRIVATE fuzz_targets)
if(ASSAY_FUZZ)
  add_executable(fuzzer fuzz/libfuzzer/main.c)
  target_link_libraries(fuzzer PRIVATE fuzz_targets test_support -fsanitize=fuzzer)
endif()
