// opscope's C++17 interface: inline code over opscope.h, whose rules it shares. A runtime's author also wants
// runtime.hpp, and a device's backend.hpp.
//
//   opscope::Step step{index};          // one iteration
//   OPSCOPE_SCOPE("attention");         // to the end of the block
//   opscope::Scope scope{node.name()};  // one that has a variable, and so can end early
#ifndef OPSCOPE_OPSCOPE_HPP
#define OPSCOPE_OPSCOPE_HPP

#include <opscope/cpp/control.hpp>
#include <opscope/cpp/events.hpp>
#include <opscope/cpp/requests.hpp>

#endif  // OPSCOPE_OPSCOPE_HPP
