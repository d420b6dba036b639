// The calls that a kernel makes into the simulator. They stay opaque until its accesses have been
// given their checks; hooks.cpp is linked in after that. Each `site` is filled in then too.
#pragma once

#include "abi.h"

extern "C" {
[[gnu::const]] void *__msl_buffer(int region) noexcept;
[[gnu::const]] void *__msl_array(int region, unsigned long bytes) noexcept;
[[gnu::const]] unsigned __msl_thread_index() noexcept;
unsigned __msl_attribute(int index) noexcept;
void __msl_most_threads(int threads) noexcept;
void __msl_excess_elements() noexcept; // has no body: a kernel that may reach it is refused

void __msl_barrier(int site) noexcept;
unsigned long __msl_exchange(int site, int operation, unsigned long value, unsigned lane) noexcept;
msl_pair __msl_multiply(int site, msl_pair a, msl_pair b, msl_pair c) noexcept;
[[noreturn]] void __msl_fault(int site, const char *what) noexcept;

extern const msl_host *__msl_host;
}
