#include "cli/verb.hpp"

int main(int argc, char** argv) { return opscope::run_command_line(argc, argv); }
