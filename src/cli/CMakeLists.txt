opscope_layer(cli USES import views export LIBRARIES cli11 fmt)
target_compile_definitions(opscope_cli PRIVATE OPSCOPE_VERSION="${PROJECT_VERSION}")

add_executable(opscope_command main.cpp)
target_link_libraries(opscope_command PRIVATE opscope_cli)
opscope_prefer_hot_code(opscope_command)
target_link_options(opscope_command PRIVATE -Wl,--gc-sections)
set_target_properties(opscope_command PROPERTIES OUTPUT_NAME opscope INSTALL_RPATH "$ORIGIN/../lib/opscope")
# It only parses the command line, and CLI11 is slow to compile.
target_compile_options(opscope_cli PRIVATE $<$<CONFIG:Release>:-Og>)
