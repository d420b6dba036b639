# The `package` target: a tarball and, where Debian's tools are, a .deb.

set(CPACK_VERBATIM_VARIABLES ON)
set(CPACK_GENERATOR TGZ)
set(CPACK_SOURCE_GENERATOR "") # `git archive` does that better
string(TOLOWER "assay-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR}"
  CPACK_PACKAGE_FILE_NAME)
set(CPACK_PACKAGE_VENDOR Assay)
set(CPACK_PACKAGE_CONTACT Assay)
set(CPACK_PACKAGE_DESCRIPTION
  "A C library of kernels for transformer inference, a library that runs language
models on them, and a command that checks and times kernels. GPUs are reached
through NVRTC or wgpu-native, which assay-setup installs for a user.")
set(CPACK_STRIP_FILES ON)

find_program(ASSAY_DPKG_SHLIBDEPS dpkg-shlibdeps)
mark_as_advanced(ASSAY_DPKG_SHLIBDEPS)
if(ASSAY_DPKG_SHLIBDEPS AND NOT CMAKE_CROSSCOMPILING)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON) # Depends comes from what is linked
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libvulkan1, libcurl4, ca-certificates, libedit2, libmicrohttpd12")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS
  "clang-19, binutils, mesa-vulkan-drivers, libopenblas0, python3-numpy, libjansson-dev, libpcre2-dev, libutf8proc-dev")
set(CPACK_PRE_BUILD_SCRIPTS "${CMAKE_CURRENT_LIST_DIR}/debian_layout.cmake")
include(CPack)
