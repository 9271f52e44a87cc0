# What `cmake --install` puts down. No installed file names the prefix, so the tree can be moved.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ggscope)
install(TARGETS ggscope_shared ggscope_static ggscope-trace EXPORT ggscope)
install(EXPORT ggscope NAMESPACE ggscope:: FILE ggscope-targets.cmake DESTINATION ${package_folder})
install(DIRECTORY ${PROJECT_SOURCE_DIR}/include/ ${PROJECT_BINARY_DIR}/include/ TYPE INCLUDE)
write_basic_package_version_file(${PROJECT_BINARY_DIR}/ggscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES cmake/ggscope-config.cmake ${PROJECT_BINARY_DIR}/ggscope-config-version.cmake
        DESTINATION ${package_folder})

file(RELATIVE_PATH include_from_pkgconfig ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/ggscope.pc.in ggscope.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ggscope.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

if(GGSCOPE_PROGRAM)
    set(manual ${PROJECT_BINARY_DIR}/manual)
    # `make demo` builds the program alone, and must leave a tree that can be installed.
    add_dependencies(ggscope ggscope_shared ggscope_manual_files)
    install(TARGETS ggscope)
    install(TARGETS ggscope-worker DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(TARGETS ggscope-check ggscope-apply LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(FILES ${manual}/ggscope.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES ${manual}/ggscope.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ggscope)
    install(FILES ${manual}/ggscope.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
    # zsh looks in site-functions, except below Debian's /usr.
    install(FILES ${manual}/_ggscope DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
    install(FILES ${manual}/_ggscope DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
endif()
