// Keeping the process near the memory that it uses. Left alone, each of glibc's many arenas keeps
// the most that a thread ever took from it. With another C library these do nothing.
#pragma once

// Threads share a few arenas, and not eight for each core. Call it before any thread is started.
void allocator_share_arenas(void);

// From now on, what is freed at the top of an arena goes back to the system.
void allocator_keep_little(void);

// So do the free pages below that. It may take some milliseconds.
void allocator_give_back(void);
