# `cmake --install`, and the .deb that `cpack` makes of the same files.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/skud)
install(TARGETS skud skuctl)
install(TARGETS skud_client EXPORT skud INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY client/include/ core/include/ TYPE INCLUDE)
install(DIRECTORY proto/skud DESTINATION ${CMAKE_INSTALL_DATADIR}/skud/proto)
install(EXPORT skud NAMESPACE skud:: FILE skud-config.cmake DESTINATION ${package_folder})
write_basic_package_version_file(skud-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${PROJECT_BINARY_DIR}/skud-config-version.cmake DESTINATION ${package_folder})
install(FILES deploy/skud.service DESTINATION lib/systemd/system)
install(FILES deploy/sysusers.conf DESTINATION lib/sysusers.d RENAME skud.conf)
# The manual, with all that it links to.
install(FILES README.md CHANGELOG.md CONTRIBUTING.md Dockerfile TYPE DOC)
install(DIRECTORY docs deploy examples TYPE DOC PATTERN __pycache__ EXCLUDE)
install(DIRECTORY proto/skud DESTINATION ${CMAKE_INSTALL_DOCDIR}/proto)
install(FILES scripts/packages.txt DESTINATION ${CMAKE_INSTALL_DOCDIR}/scripts)
install(FILES db/schema.cc db/fleet_schema.cc DESTINATION ${CMAKE_INSTALL_DOCDIR}/db)

set(CPACK_GENERATOR DEB)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The skud developers")
set(CPACK_PACKAGE_DESCRIPTION
    "Verifies and races GPU and CPU kernels, remembers the winners and serves them over gRPC.
This package has the daemon, skuctl, and libskud with its headers.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
# The daemon compiles the CPU's kernels when it first needs them.
set(CPACK_DEBIAN_PACKAGE_DEPENDS "g++ (>= 4:12) | clang (>= 1:14)")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/deploy/postinst)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
