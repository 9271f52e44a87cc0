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
foreach(name ggscope ggscope-shared)
    configure_file(cmake/${name}.pc.in ${name}.pc @ONLY)
    install(FILES ${PROJECT_BINARY_DIR}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()

install(FILES README.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR} RENAME copyright)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})
include(cmake/licenses.cmake)

if(GGSCOPE_PROGRAM)
    set(manual ${PROJECT_BINARY_DIR}/manual)
    # `make demo` builds the program alone, and must leave a tree that can be installed.
    add_dependencies(ggscope ggscope_shared ggscope_manual_files)
    if(GGSCOPE_WHEEL) # installers make commands of these alone, and put them into the same bin
        install(TARGETS ggscope DESTINATION ${SKBUILD_SCRIPTS_DIR})
    else()
        install(TARGETS ggscope)
    endif()
    if(GGSCOPE_BUNDLED AND jansson_library MATCHES "\\.so")
        get_filename_component(jansson_file ${jansson_library} REALPATH)
        install(FILES ${jansson_file} DESTINATION ${CMAKE_INSTALL_LIBDIR}/ggscope RENAME libjansson.so.4)
        set_target_properties(ggscope PROPERTIES INSTALL_RPATH $ORIGIN/${tracer_folder}/ggscope)
        set_target_properties(ggscope-worker PROPERTIES INSTALL_RPATH $ORIGIN/ggscope)
    endif()
    install(TARGETS ggscope-worker DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(TARGETS ggscope-check ggscope-apply LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
    install(FILES ${manual}/ggscope.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
    install(FILES ${manual}/ggscope.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ggscope)
    install(FILES ${manual}/ggscope.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
    # zsh looks in site-functions, except below Debian's /usr.
    install(FILES ${manual}/_ggscope DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions)
    install(FILES ${manual}/_ggscope DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
endif()
