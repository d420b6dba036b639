# What is installed. Nothing in it names a prefix, so an installed tree may be moved.

if(SKBUILD) # for `pip install .`
  set(products assay_shared)
  if(TARGET assay_command) # which is also the harness's child process
    list(APPEND products assay_model_shared assay_harness_shared assay_command)
  endif()
  set_property(TARGET ${products} APPEND PROPERTY
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  if(TARGET assay_metal_simulator)
    list(APPEND products assay_metal_simulator)
  endif()
  add_custom_target(assay_wheel DEPENDS ${products})
  install(TARGETS ${products} LIBRARY DESTINATION assay RUNTIME DESTINATION assay)
  install(PROGRAMS scripts/setup.sh DESTINATION "${SKBUILD_SCRIPTS_DIR}" RENAME assay-setup)
  return()
endif()

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(generated "${PROJECT_BINARY_DIR}/install")
set(package_folder "${CMAKE_INSTALL_LIBDIR}/cmake/assay")
add_custom_target(assay_products ALL) # all that is installed, without the tests

# Each group is a file of its own in the CMake package, which loads those that can be used.
function(assay_install_targets group)
  install(TARGETS ${ARGN} EXPORT assay-${group} INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
  install(EXPORT assay-${group} NAMESPACE assay:: DESTINATION "${package_folder}")
  add_dependencies(assay_products ${ARGN})
endfunction()

function(assay_install_pkg_config name)
  set(from "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig")
  file(RELATIVE_PATH way_to_headers "${from}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
  configure_file(cmake/${name}.pc.in "${generated}/${name}.pc" @ONLY)
  install(FILES "${generated}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

assay_install_targets(kernels assay_shared assay_static)
assay_install_pkg_config(assay)
install(PROGRAMS scripts/setup.sh TYPE BIN RENAME assay-setup)
install(FILES LICENSE TYPE DOC)

if(TARGET assay_metal_simulator) # which is loaded by name, from beside the libraries
  install(TARGETS assay_metal_simulator LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
  set_property(TARGET assay_shared APPEND PROPERTY INSTALL_RPATH $ORIGIN)
endif()

if(TARGET assay_command) # which loads the simulator and the harness library by name
  set(origin $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  file(RELATIVE_PATH way_to_libraries "${CMAKE_INSTALL_FULL_BINDIR}" "${CMAKE_INSTALL_FULL_LIBDIR}")
  set_property(TARGET assay_command APPEND PROPERTY INSTALL_RPATH "${origin}/${way_to_libraries}" ${origin})
  set_property(TARGET assay_harness_shared APPEND PROPERTY INSTALL_RPATH ${origin})
endif()

# CMake pads a search path that it will rewrite with an empty entry, which is the current folder.
# So one path serves before and after installing, with any unusual folder of what is linked.
foreach(target IN ITEMS assay_shared assay_model_shared assay_harness_shared assay_command)
  if(TARGET ${target} AND NOT APPLE)
    set_target_properties(${target} PROPERTIES
      BUILD_WITH_INSTALL_RPATH TRUE INSTALL_RPATH_USE_LINK_PATH TRUE)
  endif()
endforeach()

configure_file(cmake/assay-config.cmake.in "${generated}/assay-config.cmake" @ONLY)
write_basic_package_version_file("${generated}/assay-config-version.cmake"
  COMPATIBILITY SameMajorVersion)
install(FILES "${generated}/assay-config.cmake" "${generated}/assay-config-version.cmake"
  DESTINATION "${package_folder}")

if(TARGET assay_model_shared)
  # A program's own search path does not serve the libraries that it loads.
  set_property(TARGET assay_model_shared APPEND PROPERTY
    INSTALL_RPATH $<IF:$<PLATFORM_ID:Darwin>,@loader_path,$ORIGIN>)
  assay_install_targets(model assay_model_shared)
  assay_install_targets(model_static assay_model_static)
  assay_install_pkg_config(assay-model)
  install(DIRECTORY include/assay TYPE INCLUDE PATTERN harness.h EXCLUDE)
else()
  install(DIRECTORY include/assay TYPE INCLUDE REGEX "/(engine|model|tokenizer|reply|harness)\\.h$" EXCLUDE)
endif()

if(TARGET assay_command)
  assay_install_targets(harness assay_harness_shared)
  assay_install_targets(harness_static assay_harness_static)
  assay_install_pkg_config(assay-harness)
  install(FILES include/assay/harness.h DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}/assay")

  assay_install_targets(command assay_command)
  set(data "${CMAKE_INSTALL_DATAROOTDIR}")
  install(FILES cli/completion/assay.bash DESTINATION "${data}/bash-completion/completions" RENAME assay)
  install(FILES cli/completion/assay.zsh DESTINATION "${data}/zsh/site-functions" RENAME _assay)
  install(FILES cli/completion/assay.fish DESTINATION "${data}/fish/vendor_completions.d")
  install(FILES README.md CHANGELOG.md TYPE DOC)
  install(DIRECTORY docs examples TYPE DOC PATTERN __pycache__ EXCLUDE)

  if(NOT CMAKE_CROSSCOMPILING) # the command writes its own page, from its tables
    add_custom_command(OUTPUT "${generated}/assay.1" DEPENDS assay_command VERBATIM
      COMMAND assay_command __manual > "${generated}/assay.1.part"
      COMMAND "${CMAKE_COMMAND}" -E rename "${generated}/assay.1.part" "${generated}/assay.1")
    add_custom_target(assay_manual DEPENDS "${generated}/assay.1")
    add_dependencies(assay_products assay_manual)
    install(FILES "${generated}/assay.1" DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/package.cmake)
endif()
