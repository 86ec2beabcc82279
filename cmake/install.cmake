# What find_package(schatten) finds: the static library and the public header. Eigen is not needed.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(config_directory "${CMAKE_INSTALL_LIBDIR}/cmake/schatten")
install(TARGETS schatten EXPORT schattenTargets INCLUDES DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(DIRECTORY cpp/include/ TYPE INCLUDE)
install(EXPORT schattenTargets NAMESPACE schatten:: DESTINATION "${config_directory}")
write_basic_package_version_file(schattenConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/schattenConfig.cmake "${PROJECT_BINARY_DIR}/schattenConfigVersion.cmake"
        DESTINATION "${config_directory}")
