/// Hands freed heap pages back to the kernel. Parsing a network takes several times the memory that running it does,
/// and glibc would keep that resident for the life of the daemon.
pub fn release_freed() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code)]
    // SAFETY: `malloc_trim` has no preconditions, and touches only memory that is free.
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Has later threads use the main heap. glibc cannot be made to shrink a thread's own, so each would keep the working
/// memory of a bundle that has been swapped out.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    #[expect(unsafe_code)]
    // SAFETY: it takes only numbers, and no other thread has been started.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
    }
}
